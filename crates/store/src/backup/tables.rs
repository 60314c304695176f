//! The tables, as the migrations name them and the database describes them.

use serde_json::Value as Json;

use crate::{Db, Error, Result, migrate::MIGRATIONS, sql::Row, value::Value};

pub(super) struct Table {
    pub name: &'static str,
    pub columns: Vec<Column>,
}

pub(super) struct Column {
    pub name: String,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Int,
    Text,
    Bytes,
}

impl Column {
    fn describe(row: &Row) -> Result<Self> {
        let name: String = row.get("name")?;
        let kind = match row.get::<String>("kind")?.to_lowercase().as_str() {
            "bigint" => Kind::Int,
            "text" => Kind::Text,
            "blob" | "bytea" => Kind::Bytes,
            _ => return Err(Error::Unreadable(name)),
        };
        Ok(Self { name, kind })
    }

    pub(super) fn export(&self, row: &Row) -> Result<Json> {
        Ok(match self.kind {
            Kind::Int => row.get::<Option<i64>>(&self.name)?.into(),
            Kind::Text => row.get::<Option<String>>(&self.name)?.into(),
            Kind::Bytes => row.get::<Option<Vec<u8>>>(&self.name)?.map(hex::encode).into(),
        })
    }

    pub(super) fn import(&self, cell: Json) -> Option<Value> {
        Some(match (self.kind, cell) {
            (Kind::Int, Json::Null) => Value::Int(None),
            (Kind::Text, Json::Null) => Value::Text(None),
            (Kind::Bytes, Json::Null) => Value::Bytes(None),
            (Kind::Int, Json::Number(number)) => Value::Int(Some(number.as_i64()?)),
            (Kind::Text, Json::String(text)) => Value::Text(Some(text)),
            (Kind::Bytes, Json::String(text)) => Value::Bytes(Some(hex::decode(text).ok()?)),
            _ => return None,
        })
    }
}

impl Db {
    /// The tables that the applied migrations create, with those that a later one drops.
    pub(super) async fn created_tables(&mut self) -> Result<Vec<&'static str>> {
        let applied = self.applied_migrations().await?;
        let scripts = MIGRATIONS.iter().filter(|(number, _)| applied.contains(number));
        let lines = scripts.flat_map(|(_, script)| script.lines());
        Ok(lines.filter_map(|line| line.strip_prefix("CREATE TABLE ")?.split([' ', '(']).next()).collect())
    }

    /// The tables that exist, in the order of their creation, and so each after those that it refers to.
    /// Others' tables in the same schema are not among them.
    pub(super) async fn tables(&mut self) -> Result<Vec<Table>> {
        let describe = if self.store.0.postgres {
            "SELECT CAST(column_name AS TEXT) AS name, CAST(data_type AS TEXT) AS kind FROM information_schema.columns
             WHERE table_schema = current_schema() AND CAST(table_name AS TEXT) = $1 ORDER BY ordinal_position"
        } else {
            "SELECT name, type AS kind FROM pragma_table_info($1) ORDER BY cid"
        };
        let mut tables = Vec::new();
        for name in self.created_tables().await? {
            let columns = self.all(sql!(describe, name), Column::describe).await?;
            if !columns.is_empty() {
                tables.push(Table { name, columns });
            }
        }
        Ok(tables)
    }
}
