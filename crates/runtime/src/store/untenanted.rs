//! Statements that belong to no tenant.

use std::fmt;

use futures::{StreamExt, TryFutureExt, TryStreamExt, future::BoxFuture, stream};
use sqlx::{
    Describe, Error, Execute, Executor, Postgres, SqlStr,
    postgres::{PgRow, PgStatement, PgTypeInfo},
};

use super::{
    Db,
    connection::{Results, first_row, unsupported},
};
use crate::call::deadline;

/// Runs each statement on whichever connection is free.
pub struct Untenanted<'a>(pub(super) &'a Db);

impl fmt::Debug for Untenanted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Untenanted")
    }
}

impl<'c> Executor<'c> for Untenanted<'c> {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, Postgres>>(self, query: E) -> Results<'e>
    where
        'c: 'e,
    {
        let all = async move {
            let mut connection = self.0.pool.lend().await?;
            // sqlx prepares a statement and runs it in two exchanges. Behind a transaction pooler only a transaction
            // keeps them on one server connection.
            if self.0.pooler {
                connection.begin("BEGIN".to_owned()).await?;
            }
            connection.allow(deadline::remaining());
            let results: Vec<_> = connection.fetch_many(query).try_collect().await?;
            if self.0.pooler {
                connection.commit().await?;
            }
            Ok(stream::iter(results).map(Ok))
        };
        all.try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<PgRow>, Error>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        first_row(self.fetch_many(query))
    }

    fn prepare_with<'e>(self, _: SqlStr, _: &'e [PgTypeInfo]) -> BoxFuture<'e, Result<PgStatement, Error>>
    where
        'c: 'e,
    {
        unsupported()
    }

    fn describe<'e>(self, _: SqlStr) -> BoxFuture<'e, Result<Describe<Postgres>, Error>>
    where
        'c: 'e,
    {
        unsupported()
    }
}
