//! The tables, made by the first node that finds none.

use std::io;

use tokio_postgres::Client;

use super::connect::failure;
use crate::signature::Token;

const VERSION: i32 = 1;
const TABLES: &str = "
    CREATE TABLE hookwal_lease (
        version integer NOT NULL, epoch bigint NOT NULL, position bigint NOT NULL, beat bigint NOT NULL,
        node bigint, url text, secret text NOT NULL, admin_token text NOT NULL);
    CREATE TABLE hookwal_files (id bigint PRIMARY KEY, name text, removed_at timestamptz);
    CREATE INDEX ON hookwal_files (name);
    CREATE TABLE hookwal_extents (
        file bigint, start bigint, stop bigint NOT NULL, bytes bytea NOT NULL, PRIMARY KEY (file, start));
    -- Not compressed, so that one blob can be read without the rest of its batch.
    ALTER TABLE hookwal_extents ALTER bytes SET STORAGE EXTERNAL;";

/// Of nodes that race to make them, all but one fail, and find them on their next try.
pub async fn ensure(client: &mut Client, admin_token: &str) -> Result<(), tokio_postgres::Error> {
    if exists(client).await? {
        return Ok(());
    }
    let transaction = client.transaction().await?;
    transaction.batch_execute(TABLES).await?;
    let first = "INSERT INTO hookwal_lease VALUES ($1, 0, 0, 0, NULL, NULL, $2, $3)";
    transaction.execute(first, &[&VERSION, &Token::generate(), &admin_token]).await?;
    transaction.commit().await
}

/// The secret that was drawn with the tables, and so tells one store from another. None if there
/// are no tables. `Unsupported` means that a newer version made them.
pub async fn secret(client: &Client) -> io::Result<Option<String>> {
    if !exists(client).await.map_err(failure)? {
        return Ok(None);
    }
    let lease = client.query_one("SELECT * FROM hookwal_lease", &[]).await.map_err(failure)?;
    match lease.try_get("version").map_err(failure)? {
        VERSION => lease.try_get("secret").map_err(failure),
        found => {
            let why = format!(
                "its tables have version {found}, and this program knows {VERSION}; upgrade hookwal"
            );
            Err(io::Error::new(io::ErrorKind::Unsupported, why))
        }
    }
}

async fn exists(client: &Client) -> Result<bool, tokio_postgres::Error> {
    client.query_one("SELECT to_regclass('hookwal_lease') IS NOT NULL", &[]).await?.try_get(0)
}
