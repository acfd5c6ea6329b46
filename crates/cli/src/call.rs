//! `custody call`, and how any outside reply is printed.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use clap::Args;
use custody_client::{
    ErrorReason,
    broker::Reply,
    proto::credential_broker::v1::{CallStatus, ReserveCallRequest, reserve_call_request::Credential},
};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::{
    input::Input,
    output::{self, Output},
    receipt,
    secret::SecretOptions,
    source::operations,
    target::{Target, has_claim},
};

#[derive(Args)]
#[command(mut_group("SecretOptions", |group| group.requires("once")))]
pub struct Call {
    /// An approved operation's name or id
    operation: String,
    /// A JSON object that fits the schema which `custody source tool` shows
    #[arg(default_value = "{}")]
    arguments: String,
    /// Read the arguments from a file; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "arguments")]
    file: Option<Input>,
    /// Use this remembered credential
    #[arg(long, value_name = "ID", conflicts_with = "once")]
    credential: Option<String>,
    /// Enter a secret for this one call
    #[arg(long)]
    once: bool,
    /// A name for the call. With the same one again, it is not sent twice
    #[arg(long, value_name = "ID", default_value = "", hide_default_value = true)]
    request_id: String,
    /// The chat that it is for, whose profile then applies
    #[arg(long, value_name = "ID")]
    chat: Option<String>,
    #[command(flatten)]
    secret: SecretOptions,
}

impl Call {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        ensure!(
            !(self.once && has_claim()),
            "only a member can enter a secret; unset CUSTODY_CLAIM, or use --credential"
        );
        ensure!(
            !(self.once && self.file.as_ref().is_some_and(Input::is_standard)),
            "--once reads standard input, so --file cannot"
        );
        let arguments = self.file.as_ref().map_or(Ok(self.arguments), Input::read)?;
        let caller = target.member()?;
        let request = ReserveCallRequest {
            request_id: self.request_id,
            operation_id: operations::id(&caller, &self.operation, self.chat.as_deref()).await?,
            credential: self
                .credential
                .map(Credential::CredentialId)
                .or(self.once.then_some(Credential::UseOnce(true))),
            conversation_id: self.chat.unwrap_or_default(),
        };
        let reserved = caller.reserve_call(request).await?;
        if let (true, Some(_), Some(receipt)) = (self.once, &reserved.token, &reserved.receipt) {
            caller
                .submit_credential(&receipt.id, &reserved.destination, self.secret.read(&reserved.destination)?)
                .await?;
        }
        // An error from the broker itself says whether the call was sent. After any other, point the user to the
        // receipt.
        let in_doubt = |error: anyhow::Error| match (error.downcast_ref::<custody_client::Error>(), &reserved.receipt) {
            (Some(cause), Some(receipt))
                if matches!(cause.reason(), None | Some(ErrorReason::PeerUnavailable | ErrorReason::Overloaded)) =>
            {
                error.context(format!("the call may have been sent; `custody receipt get {}` says", receipt.id))
            }
            _ => error,
        };
        let invoked = caller.invoke_call(&reserved, arguments.trim_start_matches('\u{feff}')).await;
        let invoked = invoked.map_err(|error| in_doubt(error.into()))?;

        let record = receipt::record(&invoked.receipt);
        let id = &invoked.receipt.id;
        let status = receipt::status_word(&invoked.receipt);
        let summary = match invoked.reply {
            Some(reply) => format!("HTTP {}", print(reply, record, output).await.map_err(in_doubt)?),
            None if output.json => output.result(&record, "").map(|()| "It was sent before".to_owned())?,
            None => "It was sent before".to_owned(),
        };
        let succeeded = matches!(invoked.receipt.status(), CallStatus::Succeeded | CallStatus::SettledDone);
        ensure!(succeeded, "{summary}; receipt {id} is {status}");
        if !output.json {
            output::note(&format!("{summary}; receipt {id}"));
        }
        Ok(())
    }
}

/// Prints the body as it comes, or with `--json` adds the whole reply to `record`. Returns the status.
pub async fn print(mut reply: Reply, mut record: Value, output: Output) -> Result<u16> {
    let status = reply.status;
    if output.json {
        let headers =
            Vec::from_iter(reply.headers.iter().map(|header| json!({ "name": header.name, "value": header.value })));
        record["reply"] = match String::from_utf8(reply.bytes().await?) {
            Ok(text) => json!({ "status": status, "headers": headers, "body": text }),
            Err(binary) => json!({ "status": status, "headers": headers, "body_hex": hex::encode(binary.as_bytes()) }),
        };
        return output.result(&record, "").map(|()| status);
    }
    // A terminal gets whole lines, with control characters escaped so that the reply cannot drive it.
    let is_terminal = io::stdout().is_terminal();
    let mut rest = Vec::new();
    let show = |line: &[u8]| output::line(&output::one_line(String::from_utf8_lossy(line).trim_end()));
    while let Some(chunk) = reply.body.try_next().await? {
        if !is_terminal {
            output::raw(&chunk)?;
            continue;
        }
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            rest.extend(piece);
            if piece.ends_with(b"\n") {
                show(&std::mem::take(&mut rest))?;
            }
        }
    }
    if rest.is_empty() { Ok(status) } else { show(&rest).map(|()| status) }
}
