//! Implements `Repeatable` and `Paged` for each request that has their fields.

use prost_types::{DescriptorProto, FileDescriptorSet};

pub fn traits(protos: &FileDescriptorSet) -> String {
    let mut code = String::new();
    for file in &protos.file {
        let Some(package) = file.package().strip_prefix("custody.") else { continue };
        for message in &file.message_type {
            let Some(rpc) = message.name().strip_suffix("Request") else { continue };
            let path = format!("{}::{}", package.replace('.', "::"), message.name());
            if has_field(message, "request_id") {
                code += &format!(
                    "impl Repeatable for {path} {{
                         const RPC: &str = {rpc:?};
                         fn request_id(&self) -> &str {{ &self.request_id }}
                     }}"
                );
            }
            if has_field(message, "page_size") && has_field(message, "page_token") {
                code += &format!(
                    "impl Paged for {path} {{
                         fn page_size(&self) -> i32 {{ self.page_size }}
                         fn page_token(&self) -> &str {{ &self.page_token }}
                     }}"
                );
            }
        }
    }
    code
}

fn has_field(message: &DescriptorProto, name: &str) -> bool {
    message.field.iter().any(|field| field.name() == name)
}
