use custody_tests::*;
use serde_json::{Value, json};

const DOCUMENT: &str = "\
openapi: 3.0.3
paths:
  /orders:
    get: {operationId: listOrders, parameters: [{name: pageToken, in: query, schema: {type: string}}]}
  /login:
    post: {operationId: logIn, parameters: [{name: password, in: query, required: true, schema: {type: string}}]}
";

async fn inspect(document: &str) -> Result<std::process::Output> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, document)?;
    let mut command = tokio::process::Command::new(program());
    Ok(command.env_clear().args(["--json", "source", "inspect"]).arg(file.path()).output().await?)
}

#[tokio::test]
async fn each_operation_is_offered_or_omitted_with_its_reason() -> Result<()> {
    for document in [DOCUMENT.to_owned(), format!("\u{feff}{}", DOCUMENT.replace('\n', "\r\n"))] {
        let report: Value = serde_json::from_slice(&inspect(&document).await?.stdout)?;
        let offered = report["operations"].as_array().unwrap();
        assert_eq!(
            (offered.len(), &offered[0]["name"], &offered[0]["effect"]),
            (1, &json!("listOrders"), &json!("read"))
        );
        let omitted = json!([{ "operation": "logIn", "code": "secret", "reason": "it asks for `password`, a secret" }]);
        assert_eq!(report["omitted"], omitted);
    }
    Ok(())
}

#[tokio::test]
async fn a_file_that_is_no_document_fails_with_the_cause() -> Result<()> {
    let too_large = " ".repeat((32 << 20) + 10);
    for (document, cause) in [("{\"title\": 1}", "not OpenAPI"), ("a: [", "not valid YAML"), (&too_large, "is over")] {
        let output = inspect(document).await?;
        assert!(!output.status.success() && String::from_utf8(output.stderr)?.contains(cause), "{cause}");
    }
    Ok(())
}
