//! Runs the Cloudflare sandbox provider for Evermore, and for a person at a terminal.
