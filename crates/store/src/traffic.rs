//! Reading traffic samples.

use glacis_model::samples::Counts;

use crate::{Db, Result, sql::Row};

const COLUMNS: [&str; 10] = [
    "in_bytes4",
    "out_bytes4",
    "in_packets4",
    "out_packets4",
    "in_bytes6",
    "out_bytes6",
    "in_packets6",
    "out_packets6",
    "filtered_bytes",
    "filtered_packets",
];

fn read_sample(row: &Row) -> Result<(i64, Counts)> {
    let mut counts = Counts::default();
    for (count, column) in counts.0.iter_mut().zip(COLUMNS) {
        *count = row.get(column)?;
    }
    Ok((row.get("start")?, counts))
}

impl Db {
    /// A lease's samples that start from `from` up to `to`, in Unix seconds.
    pub async fn samples(&mut self, lease: &str, from: i64, to: i64) -> Result<Vec<(i64, Counts)>> {
        let sql =
            sql!("SELECT * FROM samples WHERE subject = $1 AND start >= $2 AND start <= $3", lease, from, to);
        self.all(sql, read_sample).await
    }
}
