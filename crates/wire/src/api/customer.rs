//! Customers.

use glacis_model::names::{CustomerId, Text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::present;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Customer {
    pub id: String,
    pub name: Option<String>,
    /// The billing system's own id.
    pub external_ref: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCustomer {
    pub id: CustomerId,
    pub name: Option<Text>,
    pub external_ref: Option<Text>,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CustomerPatch {
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<Text>)]
    pub name: Option<Option<Text>>,
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<Text>)]
    pub external_ref: Option<Option<Text>>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CustomerFilter {
    pub external_ref: Option<String>,
}
