//! sqlx's checked queries, with typed ids as parameters.
//!
//! Where PostgreSQL expects a `uuid`, sqlx's macros accept only a `Uuid`, unless a cast such as `id as _` turns their
//! check off. These keep the check, and let a `MemberId` and the like pass it.

use sqlx::ty_match::MatchBorrow;
use uuid::Uuid;

use crate::input::ids::Id;

pub use crate::{query, query_as, query_scalar};

/// `sqlx::query!`, which also takes typed ids.
#[macro_export]
macro_rules! query {
    ($($input:tt)*) => {{
        #[allow(unused_imports)]
        {
            use $crate::store::sql::TakesIds as _;
            ::sqlx::query!($($input)*)
        }
    }};
}

/// `sqlx::query_as!`, which also takes typed ids.
#[macro_export]
macro_rules! query_as {
    ($($input:tt)*) => {{
        #[allow(unused_imports)]
        {
            use $crate::store::sql::TakesIds as _;
            ::sqlx::query_as!($($input)*)
        }
    }};
}

/// `sqlx::query_scalar!`, which also takes typed ids.
#[macro_export]
macro_rules! query_scalar {
    ($($input:tt)*) => {{
        #[allow(unused_imports)]
        {
            use $crate::store::sql::TakesIds as _;
            ::sqlx::query_scalar!($($input)*)
        }
    }};
}

/// sqlx checks a parameter by calling `match_borrow` on a `MatchBorrow<Expected, Given>`, in code that never runs, and
/// comparing the result's type with `Expected`. While this trait is in scope, it supplies that method for ids.
pub trait TakesIds<Expected>: Sized {
    fn match_borrow(self) -> Expected {
        unreachable!("only its type is used")
    }
}

impl<I: Id> TakesIds<Uuid> for MatchBorrow<Uuid, I> {}
impl<I: Id> TakesIds<Option<Uuid>> for MatchBorrow<Option<Uuid>, Option<I>> {}
impl<'a, I: Id> TakesIds<&'a [Uuid]> for MatchBorrow<&'a [Uuid], &Vec<I>> {}
