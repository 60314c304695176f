//! Customers.

use glacis_model::names::{CustomerId, Text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::present;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Customer {
    /// The customer's id, which is also its label in the domain.
    pub id: String,
    /// Its name, for people.
    pub name: Option<String>,
    /// The billing system's own id.
    pub external_ref: Option<String>,
    /// When it was created.
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCustomer {
    /// The customer's id, which is also its label in the domain. It can never be used again.
    pub id: CustomerId,
    /// Its name, for people.
    pub name: Option<Text>,
    /// The billing system's own id.
    pub external_ref: Option<Text>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CustomerPatch {
    /// Its name, for people.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Text>)]
    pub name: Option<Option<Text>>,
    /// The billing system's own id.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Text>)]
    pub external_ref: Option<Option<Text>>,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CustomerFilter {
    /// Only those with exactly this id of the billing system's.
    pub external_ref: Option<String>,
    /// Only those whose id, name and reference hold each of these words, in any case.
    pub q: Option<String>,
}
