//! Google's ways to sign in.
//!
//! `object_store` signs a service account's tokens and the requests to AWS, and `gcloud` answers
//! for its own logins. The exchanges between them are made here, as google-auth makes them:
//! reqsign-google knows no workforce pools, impersonates only for a user, and signs for AWS in a
//! form that only S3 takes.

mod aws_identity;
mod credential_file;
mod executable;
mod external_account;
mod gcloud;
mod metadata;
mod oauth;

pub(crate) use self::credential_file::CredentialFile;
pub(crate) use self::external_account::Environment;
pub(crate) use self::gcloud::Gcloud;
pub(crate) use self::metadata::MetadataServer;
