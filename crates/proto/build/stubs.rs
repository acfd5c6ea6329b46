//! Writes each service's client and its server's trait, with the names and signatures that tonic gives them.
//!
//! tonic's own generator has the whole of gRPC compiled again for each RPC. These stubs share one copy, in `wire`.

use prost_build::{Comments, Method, Service, ServiceGenerator};

pub struct Stubs;

impl ServiceGenerator for Stubs {
    fn generate(&mut self, service: Service, out: &mut String) {
        let module = heck::AsSnakeCase(&service.name);
        out.push_str(&format!("pub mod {module}_client {{ {} }}\n", client(&service)));
        out.push_str(&format!("pub mod {module}_server {{ {} }}\n", server(&service)));
    }
}

fn client(service: &Service) -> String {
    let name = format!("{}Client", service.name);
    let docs = docs(&service.comments);
    let methods = String::from_iter(service.methods.iter().map(|method| client_method(service, method)));
    format!(
        "use tonic::service::{{Interceptor, interceptor::InterceptedService}};

        use crate::wire::client as wire;

        {docs}
        #[derive(Clone, Debug)]
        pub struct {name}<T>(tonic::client::Grpc<T>);

        impl<T: wire::Transport> {name}<T> {{
            pub fn new(channel: T) -> Self {{
                Self(tonic::client::Grpc::new(channel))
            }}

            pub fn with_interceptor<F: Interceptor>(channel: T, interceptor: F) -> {name}<InterceptedService<T, F>> {{
                {name}(tonic::client::Grpc::new(InterceptedService::new(channel, interceptor)))
            }}

            /// The largest response that it takes, which is otherwise 4 MiB.
            #[must_use]
            pub fn max_decoding_message_size(self, bytes: usize) -> Self {{
                Self(self.0.max_decoding_message_size(bytes))
            }}

            /// The largest request that it sends.
            #[must_use]
            pub fn max_encoding_message_size(self, bytes: usize) -> Self {{
                Self(self.0.max_encoding_message_size(bytes))
            }}

            {methods}
        }}"
    )
}

fn client_method(service: &Service, method: &Method) -> String {
    let name = &method.name;
    let docs = docs(&method.comments);
    let path = path(service, method);
    let kind = kind(method);
    let [input, output] = messages(method);
    let (request, into) = match method.client_streaming {
        true => (format!("tonic::IntoStreamingRequest<Message = {input}>"), "into_streaming_request"),
        false => (format!("tonic::IntoRequest<{input}>"), "into_request"),
    };
    let output = if method.server_streaming { format!("tonic::Streaming<{output}>") } else { output };
    let answer = if kind == "unary" { "Unary" } else { "Call" };
    format!(
        "{docs}
        pub fn {name}(&mut self, request: impl {request}) -> wire::{answer}<'_, {output}> {{
            wire::{kind}(&mut self.0, {path:?}, request.{into}())
        }}\n"
    )
}

fn server(service: &Service) -> String {
    let name = &service.name;
    let docs = docs(&service.comments);
    let handlers = String::from_iter(service.methods.iter().map(handler));
    let routes = String::from_iter(service.methods.iter().map(|method| {
        let kind = kind(method);
        let path = path(service, method);
        let name = &method.name;
        format!("wire::{kind}({path:?}, handler, |handler, request| handler.{name}(request)),\n")
    }));
    format!(
        "use crate::wire::server as wire;

        {docs}
        #[tonic::async_trait]
        pub trait {name}: Send + Sync + 'static {{ {handlers} }}

        pub struct {name}Server;

        impl {name}Server {{
            pub fn routes(handler: &std::sync::Arc<impl {name}>) -> Vec<wire::Route> {{
                vec![{routes}]
            }}
        }}"
    )
}

fn handler(method: &Method) -> String {
    let [mut input, mut output] = messages(method);
    let mut stream = String::new();
    if method.client_streaming {
        input = format!("tonic::Streaming<{input}>");
    }
    if method.server_streaming {
        let name = format!("{}Stream", method.proto_name);
        stream = format!("type {name}: futures::Stream<Item = Result<{output}, tonic::Status>> + Send + 'static;");
        output = format!("Self::{name}");
    }
    let name = &method.name;
    format!(
        "{stream}
        async fn {name}(&self, request: tonic::Request<{input}>) -> Result<tonic::Response<{output}>, tonic::Status>;\n"
    )
}

/// The name of the function in `wire` for this kind of RPC.
fn kind(method: &Method) -> &'static str {
    match (method.client_streaming, method.server_streaming) {
        (false, false) => "unary",
        (false, true) => "server_streaming",
        (true, false) => "client_streaming",
        (true, true) => "streaming",
    }
}

fn path(service: &Service, method: &Method) -> String {
    format!("/{}.{}/{}", service.package, service.proto_name, method.proto_name)
}

fn messages(method: &Method) -> [String; 2] {
    [&method.input_type, &method.output_type].map(|name| format!("super::{name}"))
}

fn docs(comments: &Comments) -> String {
    let mut docs = String::new();
    comments.append_with_indent(0, &mut docs);
    docs.trim_end().to_owned()
}
