//! The Cloudflare sandbox provider, as a WASI component.
