//! The messages that carry a secret or a token print as a placeholder.

use std::fmt;

use zeroize::Zeroize;

use crate::{
    credential_broker::v1::{CallToken, SecretText},
    journal::v1::ClaimToken,
};

macro_rules! placeholder {
    ($($message:ident),*) => {$(
        impl fmt::Debug for $message {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(concat!(stringify!($message), "(..)"))
            }
        }
    )*};
}

placeholder!(ClaimToken, CallToken, SecretText);

impl<T: Into<String>> From<T> for SecretText {
    fn from(value: T) -> Self {
        Self { value: value.into() }
    }
}

impl Drop for SecretText {
    fn drop(&mut self) {
        self.value.zeroize();
    }
}
