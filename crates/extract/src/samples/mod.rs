//! Builds small PDF and office files, for tests.

mod docx;
mod office;
mod pdf;

pub use docx::{docx, docx_bomb, docx_from_xml, relationships, zip};
pub use office::{odf, pptx, xlsx};
pub use pdf::{Extras, SCAN, encrypted_pdf, pdf, pdf_from_operators, pdf_with, pdf_with_password};
