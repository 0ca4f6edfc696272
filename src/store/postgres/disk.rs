//! Files as rows: each append, and so each batch of the log, is one row of `hookwal_extents`.
//!
//! Every change is a single statement that also advances the lease's row, on condition of its epoch
//! and position. So it lands before a takeover or not at all, and a leader that freezes holds no
//! lock. It is committed when it returns, which leaves nothing for a sync to do. Any failure ends
//! the tenure, because the result of the statement is then unknown.

use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row, Statement};
use tokio_util::sync::CancellationToken;

use super::connect::failure;
use super::recent::Recent;
use super::{Cluster, Tenure};

/// Erasing a blob rewrites its row, so a large batch takes several.
const ROW_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(60);

macro_rules! fenced {
    ($($work:literal),+) => {
        concat!(
            "WITH fence AS (UPDATE hookwal_lease SET position = position + 1 WHERE epoch = $1 AND position = $2 RETURNING 1)",
            $(", ", $work,)+
            " SELECT FROM fence"
        )
    };
}

const APPEND: &str = fenced!(
    "a AS (INSERT INTO hookwal_extents SELECT $3, start, start + length(bytes), bytes
           FROM fence, unnest($4::bigint[], $5::bytea[]) AS piece (start, bytes))"
);
const OVERWRITE: &str = fenced!(
    "a AS (UPDATE hookwal_extents SET bytes = overlay(bytes PLACING substring($6::bytea
               FROM (greatest(start, $4) - $4 + 1)::int FOR (least(stop, $5) - greatest(start, $4))::int)
               FROM (greatest(start, $4) - start + 1)::int)
           FROM fence WHERE file = $3 AND start < $5
               AND start >= (SELECT max(start) FROM hookwal_extents WHERE file = $3 AND start <= $4))"
);
const TRUNCATE: &str = fenced!(
    "a AS (DELETE FROM hookwal_extents USING fence WHERE file = $3 AND start >= $4)",
    "b AS (UPDATE hookwal_extents SET stop = $4, bytes = substring(bytes FOR ($4 - start)::int)
           FROM fence WHERE file = $3 AND start < $4 AND stop > $4)"
);
const CREATE: &str = fenced!(
    "a AS (UPDATE hookwal_files SET name = NULL, removed_at = now() FROM fence WHERE name = $4)",
    "b AS (INSERT INTO hookwal_files SELECT $3, $4 FROM fence)"
);
/// To a NULL name, that removes it.
const RENAME: &str = fenced!(
    "a AS (UPDATE hookwal_files SET name = NULL, removed_at = now() FROM fence WHERE name = $4 AND id <> $3)",
    "b AS (UPDATE hookwal_files SET name = $4, removed_at = CASE WHEN $4 IS NULL THEN now() END FROM fence WHERE id = $3)"
);
const READ: &str = "
    SELECT substring(bytes FROM (greatest(start, $2) - start + 1)::int FOR greatest(least(stop, $3) - greatest(start, $2), 0)::int)
    FROM hookwal_extents WHERE file = $1 AND start < $3
        AND start >= (SELECT max(start) FROM hookwal_extents WHERE file = $1 AND start <= $2)
    ORDER BY start";
const SIZE: &str = "SELECT stop FROM hookwal_extents WHERE file = $1 ORDER BY start DESC LIMIT 1";

type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub struct Tables(Arc<Shared>);

struct Shared {
    directory: PathBuf,
    runtime: Handle,
    reader: Session,
    /// Cuts every query short.
    ended: CancellationToken,
    /// A follower has neither. The lock keeps changes in order, and holds the lease's position.
    tenure: Option<Arc<Tenure>>,
    writer: Option<Mutex<(Session, i64)>>,
    /// Only the leader writes, so it alone can remember.
    sizes: Mutex<foldhash::HashMap<i64, u64>>,
    recent: Mutex<Recent>,
}

struct Session {
    client: Client,
    statements: Mutex<foldhash::HashMap<&'static str, Statement>>,
}

impl Session {
    fn new(client: Client) -> Self {
        Self { client, statements: Mutex::default() }
    }

    async fn query(
        &self,
        sql: &'static str,
        values: Values<'_>,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let known = self.statements.lock().get(sql).cloned();
        let statement = match known {
            Some(statement) => statement,
            None => self.client.prepare(sql).await?,
        };
        self.statements.lock().entry(sql).or_insert_with(|| statement.clone());
        self.client.query(&statement, values).await
    }
}

impl Tables {
    pub(super) fn new(
        cluster: &Cluster,
        reader: Client,
        ended: CancellationToken,
        leading: Option<(Arc<Tenure>, Client)>,
    ) -> Self {
        let (tenure, writer) = leading.unzip();
        Self(Arc::new(Shared {
            directory: cluster.directory.clone(),
            runtime: cluster.runtime.clone(),
            reader: Session::new(reader),
            ended,
            writer: writer.map(|client| Mutex::new((Session::new(client), 0))),
            sizes: Mutex::default(),
            recent: Mutex::default(),
            tenure,
        }))
    }

    fn run(
        &self,
        session: &Session,
        sql: &'static str,
        values: Values<'_>,
    ) -> io::Result<Vec<Row>> {
        let querying = async {
            tokio::time::timeout(PATIENCE, session.query(sql, values)).await?.map_err(failure)
        };
        let rows = self.0.runtime.block_on(self.0.ended.run_until_cancelled(querying));
        rows.unwrap_or_else(|| Err(io::Error::other("this node's role has changed")))
            .inspect_err(|error| self.0.tenure.iter().for_each(|tenure| tenure.end(error)))
    }

    fn read(&self, sql: &'static str, values: Values<'_>) -> io::Result<Vec<Row>> {
        self.run(&self.0.reader, sql, values)
    }

    fn change(&self, sql: &'static str, values: Values<'_>) -> io::Result<()> {
        let (tenure, writer) = self
            .0
            .tenure
            .as_ref()
            .zip(self.0.writer.as_ref())
            .ok_or(ErrorKind::ReadOnlyFilesystem)?;
        let (session, position) = &mut *writer.lock();
        let fence: Values<'_> = &[&tenure.epoch, position];
        if self.run(session, sql, &[fence, values].concat())?.is_empty() {
            let fenced = io::Error::other("another node has the lease");
            tenure.end(&fenced);
            return Err(fenced);
        }
        *position += 1;
        Ok(())
    }

    fn id_of(&self, name: &str) -> io::Result<i64> {
        let rows = self.read("SELECT id FROM hookwal_files WHERE name = $1", &[&name])?;
        Ok(rows.first().ok_or(ErrorKind::NotFound)?.get(0))
    }

    fn file(&self, id: i64, name: &str) -> Box<dyn wal::File> {
        Box::new(File { tables: self.clone(), id, is_log: name.contains("wal") })
    }
}

impl wal::Disk for Tables {
    fn path(&self) -> &Path {
        &self.0.directory
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let rows = self.read("SELECT name FROM hookwal_files WHERE name IS NOT NULL", &[])?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn wal::File>> {
        let id = fastrand::i64(..);
        self.change(CREATE, &[&id, &name])?;
        Ok(self.file(id, name))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn wal::File>> {
        Ok(self.file(self.id_of(name)?, name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change(RENAME, &[&self.id_of(from)?, &to])
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let id = self.id_of(name)?;
        self.0.sizes.lock().remove(&id);
        self.change(RENAME, &[&id, &None::<&str>])
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// The database does not tell; `max_size` is the only bound.
    fn free_space(&self) -> io::Result<u64> {
        Ok(u64::MAX)
    }
}

struct File {
    tables: Tables,
    id: i64,
    is_log: bool,
}

impl File {
    fn resized(&self, size: u64) {
        if self.tables.0.tenure.is_some() {
            self.tables.0.sizes.lock().insert(self.id, size);
        }
    }

    fn append(&self, start: u64, bytes: Vec<u8>) -> io::Result<()> {
        let pieces: Vec<&[u8]> = bytes.chunks(ROW_BYTES).collect();
        let starts: Vec<i64> = (start as i64..).step_by(ROW_BYTES).take(pieces.len()).collect();
        self.tables.change(APPEND, &[&self.id, &starts, &pieces])?;
        self.resized(start + bytes.len() as u64);
        if self.is_log {
            self.tables.0.recent.lock().add(self.id, start, bytes.into());
        }
        Ok(())
    }
}

impl wal::File for File {
    fn size(&self) -> io::Result<u64> {
        if let Some(&size) = self.tables.0.sizes.lock().get(&self.id) {
            return Ok(size);
        }
        Ok(self
            .tables
            .read(SIZE, &[&self.id])?
            .first()
            .map_or(0, |row| row.get::<_, i64>(0) as u64))
    }

    fn read_at(&self, offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        if self.read_cached(offset, buffer) {
            return Ok(());
        }
        let (start, stop) = (offset as i64, offset as i64 + buffer.len() as i64);
        for row in self.tables.read(READ, &[&self.id, &start, &stop])? {
            io::Write::write_all(&mut buffer, row.get(0))?;
        }
        if buffer.is_empty() { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> bool {
        self.tables.0.recent.lock().read(self.id, offset, buffer)
    }

    fn write_at(&self, offset: u64, parts: &mut [IoSlice<'_>]) -> io::Result<()> {
        let size = self.size()?;
        let gap = offset.saturating_sub(size) as usize;
        let mut bytes =
            Vec::with_capacity(gap + parts.iter().map(|part| part.len()).sum::<usize>());
        bytes.resize(gap, 0);
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        let inside = (size.saturating_sub(offset) as usize).min(bytes.len());
        if inside > 0 {
            let stop = offset + inside as u64;
            self.tables.0.recent.lock().forget(self.id, offset, stop);
            self.tables.change(
                OVERWRITE,
                &[&self.id, &(offset as i64), &(stop as i64), &&bytes[..inside]],
            )?;
            bytes.drain(..inside);
        }
        if bytes.is_empty() { Ok(()) } else { self.append(size, bytes) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        if size >= self.size()? {
            return self.write_at(size, &mut []);
        }
        self.tables.0.recent.lock().forget(self.id, size, u64::MAX);
        self.tables.change(TRUNCATE, &[&self.id, &(size as i64)])?;
        self.resized(size);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
