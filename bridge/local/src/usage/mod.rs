//! The usage book, as files in a folder that several bridges may write to at once.

mod book;
mod tally;
#[cfg(test)]
mod tests;

pub use book::Book;
