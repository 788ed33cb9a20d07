//! TLS 1.3 with both sides proving themselves. X25519 and P-256 keep ten thousand handshakes down to seconds.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use model::HostName;
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::{Error, authority};

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with just a C compiler")]
fn provider() -> Arc<CryptoProvider> {
    let (kx_groups, cipher_suites) = (vec![ring::kx_group::X25519], vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256]);
    Arc::new(CryptoProvider { kx_groups, cipher_suites, ..ring::default_provider() })
}

/// A file's key, its certificate, and the authority that it trusts.
fn read_identity(path: &Path) -> Result<(PrivateKeyDer<'static>, Vec<CertificateDer<'static>>, RootCertStore), Error> {
    if std::fs::metadata(path).map_err(Error::at(path))?.permissions().mode() & 0o077 != 0 {
        return Err(Error::at(path)("others can read this key: run `chmod 600` on it"));
    }
    let key = PrivateKeyDer::from_pem_file(path).map_err(Error::at(path))?;
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let [own, authority] =
        certificates.map_err(Error::at(path))?.try_into().map_err(|_| Error::at(path)("expected two certificates"))?;
    let mut roots = RootCertStore::empty();
    roots.add(authority).map_err(Error::at(path))?;
    Ok((key, vec![own], roots))
}

/// What the master proves itself with.
#[derive(Clone)]
pub struct MasterIdentity(pub(crate) TlsAcceptor);

impl MasterIdentity {
    /// Reads it from the folder of an [`crate::Authority`], if there is one there.
    pub fn read(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(authority::MASTER_FILE);
        if !path.exists() {
            return Ok(None);
        }
        let (key, chain, roots) = read_identity(&path)?;
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build().map_err(Error::at(&path))?;
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config = builder
            .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key))
            .map_err(Error::at(&path))?;
        config.alpn_protocols = vec![b"h2".into()];
        // Connections last for days, so there is nothing to gain by resuming one.
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Ok(Some(MasterIdentity(Arc::new(config).into())))
    }
}

/// What an agent proves itself with.
#[derive(Clone)]
pub struct ClientIdentity(pub(crate) TlsConnector);

impl ClientIdentity {
    /// Where a host's is kept.
    pub fn path(folder: &Path, host: &HostName) -> PathBuf {
        authority::host_file(folder, host)
    }

    /// Reads a file that [`crate::Authority::enroll`] wrote.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (key, chain, roots) = read_identity(path)?;
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let mut config = builder
            .and_then(|builder| builder.with_root_certificates(roots).with_client_auth_cert(chain, key))
            .map_err(Error::at(path))?;
        config.alpn_protocols = vec![b"h2".into()];
        config.resumption = rustls::client::Resumption::disabled();
        Ok(ClientIdentity(Arc::new(config).into()))
    }
}
