//! Which values of a JSON document belong to a credential-like name.

use crate::secret::name::{self, Name};

/// Tracks the credential-like name, if any, that the next value belongs to.
#[derive(Default)]
pub(super) struct Names {
    next: Option<Name>,
    in_array: bool,
    /// The next value is itself a name, as in `{"name": "DB_PASSWORD", "value": "…"}`.
    naming: bool,
    named: Option<Name>,
}

impl Names {
    /// An array inherits its key's name, as in `"Authorization": ["Bearer …"]`.
    pub fn enter_array(&mut self) {
        self.in_array = self.next.is_some();
    }

    /// An object's `value` field inherits the object's key as its name, as in `"password": {"value": "…"}`.
    pub fn enter_object(&mut self) {
        *self = Self { named: self.next.filter(|_| !self.in_array), ..Self::default() };
    }

    /// Passes over `true`, `false` or `null`.
    pub fn skip(&mut self) {
        if !self.in_array {
            self.next = None;
        }
    }

    pub fn enter_key(&mut self, key: &str) {
        self.next = if key.eq_ignore_ascii_case("value") { self.named } else { name::classify_field(key) };
        self.naming = key.eq_ignore_ascii_case("name") || key.eq_ignore_ascii_case("key");
    }

    pub fn take(&mut self, value: &str) -> Option<Name> {
        if self.in_array {
            // An array under `password` holds validation messages far more often than passwords.
            return self.next.map(|name| if name == Name::Password { Name::Token } else { name });
        }
        if std::mem::take(&mut self.naming) {
            self.named = name::classify(value);
        }
        let is_flag = value.starts_with("--") && value.bytes().all(name::is_name_byte);
        let name = std::mem::replace(&mut self.next, is_flag.then(|| name::classify(value)).flatten());
        name.filter(|_| !is_flag)
    }
}
