mod claims;
mod runs;
