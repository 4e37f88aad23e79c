//! Finding one row by its key.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use weir_connectors::json::to_json;
use weir_graph::sql::quoted;

use crate::job::find;
use crate::{Error, Result, Runtime};

impl Runtime {
    /// The row of `relation` that has this key, at the last commit. It scans nothing.
    ///
    /// The key is a table's or a source's primary key, or for a view such as a `group by` the columns that it groups
    /// by. Give one of several columns as a tuple, in that order.
    ///
    /// ```
    /// # use serde_json::json;
    /// # use weir::{Graph, Runtime, Wait};
    /// let graph = Graph::builder()
    ///     .table("orders", "customer text, total int")
    ///     .view("spend", "select customer, sum(total) as total from orders group by customer")
    ///     .build()?;
    /// let weir = Runtime::in_memory(graph).wait()?;
    /// weir.table("orders")?.insert([json!({"customer": "Ada", "total": 30})]).wait()?;
    ///
    /// assert_eq!(weir.get("spend", "Ada").wait()?, Some(json!({"customer": "Ada", "total": 30})));
    /// assert_eq!(weir.get::<(String, i64)>("spend", "Grace").wait()?, None);
    /// # Ok::<(), weir::Error>(())
    /// ```
    pub async fn get<T: DeserializeOwned>(&self, relation: &str, key: impl Serialize) -> Result<Option<T>> {
        let job = find(&self.committed().catalog, relation)?.clone();
        let invalid = |cause: String| Error::invalid(format!("{} `{relation}`: {cause}", job.kind()));
        let no_key = || invalid("it has no key".into()).with_help(Some("find its rows with a query".into()));
        let places = job.schema.key.as_ref().ok_or_else(no_key)?;
        let names: Vec<_> = places.iter().map(|place| job.schema.columns[*place].name.as_str()).collect();

        let key = to_json(&key).map_err(invalid)?;
        let values = if names.len() == 1 { format!("[{key}]") } else { key };
        let values = serde_json::from_str::<Vec<&RawValue>>(&values).ok().filter(|values| values.len() == names.len());
        let values = values.ok_or_else(|| invalid(format!("its key is the tuple ({})", names.join(", "))))?;

        let (mut terms, mut given) = (Vec::new(), Vec::new());
        for (name, value) in names.iter().zip(values) {
            given.extend((value.get() != "null").then_some(value));
            let test = if value.get() == "null" { "is null".into() } else { format!("= ${}", given.len()) };
            terms.push(format!("{} {test}", quoted(name)));
        }
        let query = self.query(format!("select * from \"{relation}\" where {}", terms.join(" and ")));
        let query = given.into_iter().fold(query, crate::Query::bind);
        Ok(query.rows().await?.pop())
    }
}
