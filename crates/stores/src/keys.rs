//! Lists of objects' keys, which can be too long for memory. PostgreSQL sorts and compares them.

use anyhow::{Context, Result, ensure};
use custody_objects::forgive_missing;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, path::Path};
use sqlx::{AssertSqlSafe, PgConnection};
use uuid::Uuid;

use crate::{AT_ONCE, SCHEMAS};

const PAGE: usize = 1000;

/// Returns each folder of the object store with its view `objects_in_FOLDER`, in which a service lists its objects.
pub async fn views(database: &mut PgConnection) -> Result<Vec<(String, String)>> {
    let views = sqlx::query_as(
        r"SELECT substr(viewname, 12), format('%I.%I', schemaname, viewname) FROM pg_views
          WHERE schemaname = ANY ($1) AND viewname LIKE 'objects\_in\_%' ORDER BY 1",
    );
    Ok(views.bind(SCHEMAS).fetch_all(database).await?)
}

/// Opens the cursor `keys` on the objects that rows name, of one tenant or of all. Returns how many there are.
pub async fn open_named(database: &mut PgConnection, tenant: Option<Uuid>) -> Result<usize> {
    let filter = tenant.map_or(String::new(), |id| format!(" WHERE tenant_id = '{id}'"));
    let queries =
        Vec::from_iter(views(database).await?.iter().map(|(_, view)| format!("SELECT key FROM {view}{filter}")));
    ensure!(!queries.is_empty(), "no service names its objects; run each service's `migrate` first");
    open(database, &queries.join(" UNION ALL ")).await
}

/// Opens the cursor `keys` on `query`, and returns its number of rows. The cursor outlasts its transaction, and gives
/// the keys in byte order.
async fn open(database: &mut PgConnection, query: &str) -> Result<usize> {
    let declare = format!(
        r#"DECLARE keys SCROLL CURSOR WITH HOLD FOR SELECT key FROM ({query}) listed ORDER BY key COLLATE "C""#
    );
    sqlx::raw_sql(AssertSqlSafe(declare)).execute(&mut *database).await?;
    let count = sqlx::raw_sql("MOVE ALL IN keys").execute(&mut *database).await?.rows_affected();
    sqlx::raw_sql("MOVE ABSOLUTE 0 IN keys").execute(database).await?;
    Ok(count as usize)
}

/// Reads the cursor to its end, and closes it.
pub fn read(database: &mut PgConnection) -> impl Stream<Item = Result<String>> {
    let pages = stream::try_unfold(database, async |database| {
        let page = sqlx::query_scalar(AssertSqlSafe(format!("FETCH {PAGE} FROM keys"))).persistent(false);
        let page: Vec<String> = page.fetch_all(&mut *database).await?;
        if page.is_empty() {
            sqlx::raw_sql("CLOSE keys").execute(database).await?;
            return anyhow::Ok(None);
        }
        Ok(Some((stream::iter(page).map(Ok), database)))
    });
    pages.try_flatten()
}

/// Removes the objects in these folders that are not among `kept`. Returns how many.
pub async fn remove_others(
    database: &mut PgConnection,
    store: &dyn ObjectStore,
    folders: &[Path],
    kept: impl Stream<Item = Result<String>>,
) -> Result<usize> {
    let found = stream::iter(folders).flat_map(|folder| store.list(Some(folder)));
    let found = found.map(|object| Ok((object?.location.to_string(), false)));
    sqlx::raw_sql("DROP TABLE IF EXISTS pg_temp.listed; CREATE TEMPORARY TABLE listed (key text, kept boolean)")
        .execute(&mut *database)
        .await?;
    let mut pages = std::pin::pin!(kept.map_ok(|key| (key, true)).chain(found).try_chunks(PAGE));
    while let Some(page) = pages.try_next().await.map_err(|failed| failed.1)? {
        let (keys, kept): (Vec<_>, Vec<_>) = page.into_iter().unzip();
        let insert = sqlx::query("INSERT INTO pg_temp.listed SELECT * FROM unnest($1::text[], $2::boolean[])");
        insert.bind(keys).bind(kept).persistent(false).execute(&mut *database).await?;
    }
    let count = open(database, "SELECT key FROM pg_temp.listed GROUP BY key HAVING NOT bool_or(kept)").await?;
    let remove = async |key: String| {
        forgive_missing(store.delete(&Path::parse(&key)?).await)
            .with_context(|| format!("cannot remove the object {key}"))
    };
    read(database).try_for_each_concurrent(AT_ONCE, &remove).await.map(|()| count)
}

/// Reads an object, or returns `None` if it is missing.
pub async fn get(store: &dyn ObjectStore, key: &Path) -> Result<Option<bytes::Bytes>> {
    match store.get(key).await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        found => Ok(Some(found?.bytes().await?)),
    }
}

/// Returns an object's size, or `None` if it is missing.
pub async fn size(store: &dyn ObjectStore, key: &Path) -> Result<Option<u64>> {
    match store.head(key).await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        found => Ok(Some(found?.size)),
    }
}

/// Returns a folder's keys, sorted. It holds them in memory, so use it only for a small folder.
pub async fn in_folder(store: &dyn ObjectStore, folder: &Path) -> Result<Vec<Path>> {
    let mut keys: Vec<_> = store.list(Some(folder)).map_ok(|object| object.location).try_collect().await?;
    keys.sort();
    Ok(keys)
}
