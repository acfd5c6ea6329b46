//! Builds small PDF and DOCX files, for tests.

mod docx;
mod pdf;

pub use docx::{docx, docx_bomb, docx_from_xml};
pub use pdf::{encrypted_pdf, pdf, pdf_from_operators, pdf_with_password};
