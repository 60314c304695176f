//! The `[api.tls]` section, and the certificate that it names.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use crate::Error;

/// How often, at most, the files are read for a renewed certificate.
const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TlsConfig {
    pub(crate) listen: SocketAddr,
    /// PEM: the server's certificate, then any intermediate ones.
    pub(crate) cert_file: PathBuf,
    pub(crate) key_file: PathBuf,
}

/// The contents of the two files.
#[derive(PartialEq)]
struct Pem {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl TlsConfig {
    fn read(&self) -> Result<Pem, Error> {
        let read = |path: &Path| fs::read(path).map_err(|source| Error::File { path: path.into(), source });
        Ok(Pem { chain: read(&self.cert_file)?, key: read(&self.key_file)? })
    }

    /// The parser's own errors are left out, since they quote the file.
    fn acceptor(&self, pem: &Pem) -> Result<TlsAcceptor, Error> {
        let bad =
            |key, path: &Path, why: &str| Error::Config { key, why: format!("{} {why}", path.display()) };
        let chain = CertificateDer::pem_slice_iter(&pem.chain).collect::<Result<Vec<_>, _>>().ok();
        let chain = chain
            .filter(|chain| !chain.is_empty())
            .ok_or_else(|| bad("tls.cert_file", &self.cert_file, "holds no certificate in PEM"))?;
        let key = PrivateKeyDer::from_pem_slice(&pem.key)
            .map_err(|_| bad("tls.key_file", &self.key_file, "holds no unencrypted private key in PEM"))?;
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but sqlx links it already")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|why| bad("tls.key_file", &self.key_file, &format!("does not fit cert_file: {why}")))?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(TlsAcceptor::from(Arc::new(config)))
    }
}

/// The certificate in use, which follows its files.
pub(crate) struct Identity {
    config: TlsConfig,
    acceptor: TlsAcceptor,
    /// What the files held at the last look, usable or not.
    seen: Option<Pem>,
    looked_at: Instant,
}

impl Identity {
    pub(crate) fn load(config: &TlsConfig) -> Result<Self, Error> {
        let pem = config.read()?;
        let acceptor = config.acceptor(&pem)?;
        Ok(Self { config: config.clone(), acceptor, seen: Some(pem), looked_at: Instant::now() })
    }

    /// Files that cannot be used, as in the middle of a renewal, leave the last certificate in place.
    pub(crate) fn acceptor(&mut self) -> TlsAcceptor {
        if self.looked_at.elapsed() >= LOOK_EVERY {
            self.looked_at = Instant::now();
            if let Err(error) = self.renew() {
                warn!("keeping the TLS certificate that is in use: {error}");
            }
        }
        self.acceptor.clone()
    }

    fn renew(&mut self) -> Result<(), Error> {
        let read = self.config.read();
        if read.as_ref().ok() == self.seen.as_ref() {
            return Ok(());
        }
        self.seen = None;
        self.acceptor = self.config.acceptor(self.seen.insert(read?))?;
        info!("took up the TLS certificate in {}", self.config.cert_file.display());
        Ok(())
    }
}
