//! The proxy through which a local sandbox reaches its allowed hosts.
