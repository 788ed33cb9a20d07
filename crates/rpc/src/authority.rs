//! The cluster's certificate authority, and the register of the hosts that it has enrolled.
//!
//! A certificate proves only that the authority once issued it. The register says whose it is and that it still holds,
//! so enrolling a host again, or revoking it, ends its old certificate at once.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use ahash::AHashMap;
use model::HostName;
use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};

use crate::Error;

/// The name in the master's certificate. It is the same everywhere, since each cluster trusts only its own authority.
pub const MASTER_NAME: &str = "master.loadstone.invalid";
pub const MASTER_FILE: &str = "master.pem";
const AUTHORITY_FILE: &str = "authority.pem";
const REGISTER_FILE: &str = "enrolled";

pub fn host_file(folder: &Path, host: &HostName) -> PathBuf {
    folder.join("hosts").join(format!("{}.pem", host.folded()))
}

/// The SHA-256 of a certificate, in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub(crate) fn of(certificate: &[u8]) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, certificate);
        Fingerprint(digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

/// What a certificate stands for.
#[derive(Clone, Debug)]
pub struct Enrolment {
    /// The host.
    pub host: HostName,
    /// The only users for whom it may vouch; empty for all.
    pub users: Vec<String>,
}

/// The certificates that hold.
#[derive(Debug, Default)]
pub struct Register(AHashMap<Fingerprint, Enrolment>);

impl Register {
    /// The file that changes whenever the register does.
    pub fn path(folder: &Path) -> PathBuf {
        folder.join(REGISTER_FILE)
    }

    /// Reads it. Where there is none, nobody is enrolled.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = Register::path(folder);
        let text = if path.exists() { fs::read_to_string(&path).map_err(Error::at(&path))? } else { String::new() };
        let entry = |(line, number): (&str, usize)| {
            let mut words = line.split_whitespace();
            let parts = words.next().and_then(|host| host.parse().ok()).zip(words.next());
            let (host, fingerprint) = parts
                .ok_or_else(|| Error(format!("{}:{number}: expected a host and a fingerprint", path.display())))?;
            Ok((Fingerprint(fingerprint.into()), Enrolment { host, users: words.map(String::from).collect() }))
        };
        text.lines()
            .zip(1..)
            .filter(|(line, _)| !line.trim().is_empty())
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Register)
    }

    /// What a certificate stands for, if it holds.
    pub fn get(&self, fingerprint: &Fingerprint) -> Option<&Enrolment> {
        self.0.get(fingerprint)
    }

    /// The enrolled hosts.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = &HostName> {
        self.0.values().map(|enrolment| &enrolment.host)
    }

    fn write(&self, folder: &Path) -> Result<(), Error> {
        let line = |(Fingerprint(digest), Enrolment { host, users }): (&_, &Enrolment)| {
            format!("{}\n", format!("{host} {digest} {}", users.join(" ")).trim_end())
        };
        let mut lines: Vec<_> = self.0.iter().map(line).collect();
        lines.sort();
        write_private(&Register::path(folder), &lines.concat())?.sync_all().map_err(Error::at(folder))
    }
}

/// Replaces a file in one step with one that only its owner can read.
fn write_private(path: &Path, text: &str) -> Result<File, Error> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name("."))?;
        draft.write_all(text.as_bytes())?;
        Ok::<_, std::io::Error>(draft.persist(path)?)
    };
    write().map_err(Error::at(path))
}

/// The authority in a folder, which is locked against other administrators for as long as this lives.
pub struct Authority {
    folder: PathBuf,
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
    _lock: File,
}

/// rcgen's default, P-384, makes a handshake several times slower.
fn new_key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(Error::of)
}

fn named(name: &str) -> CertificateParams {
    // The default validity, centuries on each side, means that no host's clock can lock it out.
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

impl Authority {
    /// Opens the authority, making it and the master's certificate if there is none yet.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let has_host_keys = fs::read_dir(folder.join("hosts")).is_ok_and(|mut files| files.next().is_some());
        if has_host_keys && !folder.join(AUTHORITY_FILE).exists() {
            return Err(Error::at(folder)("has hosts' keys but no authority: run this on the master"));
        }
        fs::DirBuilder::new().recursive(true).mode(0o755).create(folder.join("hosts")).map_err(Error::at(folder))?;
        let lock = File::options().create(true).append(true).mode(0o600).open(folder.join("lock"));
        let lock = lock.and_then(|file| file.lock().map(|()| file)).map_err(Error::at(folder))?;
        let (path, mut parameters) = (folder.join(AUTHORITY_FILE), named("Loadstone authority"));
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        if !path.exists() {
            let key = new_key()?;
            let text = key.serialize_pem() + &parameters.self_signed(&key).map_err(Error::of)?.pem();
            write_private(&path, &text)?.sync_all().map_err(Error::at(&path))?;
        }
        let text = fs::read_to_string(&path).map_err(Error::at(&path))?;
        let (key, certificate) = text.split_at(text.find("-----BEGIN CERTIFICATE").unwrap_or(0));
        let issuer = Issuer::new(parameters, KeyPair::from_pem(key).map_err(Error::at(&path))?);
        let authority = Authority { folder: folder.into(), issuer, certificate: certificate.into(), _lock: lock };
        if !folder.join(MASTER_FILE).exists() {
            authority.issue(MASTER_NAME, ExtendedKeyUsagePurpose::ServerAuth, &folder.join(MASTER_FILE))?;
        }
        Ok(authority)
    }

    /// Writes a new P-256 key, its certificate and the authority's into one file.
    fn issue(&self, name: &str, purpose: ExtendedKeyUsagePurpose, path: &Path) -> Result<Fingerprint, Error> {
        let (key, mut parameters) = (new_key()?, named(name));
        if purpose == ExtendedKeyUsagePurpose::ServerAuth {
            parameters.subject_alt_names = vec![rcgen::SanType::DnsName(name.try_into().map_err(Error::of)?)];
        }
        parameters.extended_key_usages = vec![purpose];
        let certificate = parameters.signed_by(&key, &self.issuer).map_err(Error::of)?;
        write_private(path, &[key.serialize_pem(), certificate.pem(), self.certificate.clone()].concat())?;
        Ok(Fingerprint::of(certificate.der()))
    }

    /// Gives each host a new certificate in place of any that it had, and returns their files.
    pub fn enroll(&self, hosts: &[HostName], users: &[String]) -> Result<Vec<PathBuf>, Error> {
        let mut register = Register::read(&self.folder)?;
        let hosts: ahash::AHashSet<_> = hosts.iter().collect();
        register.0.retain(|_, enrolment| !hosts.contains(&enrolment.host));
        let mut files = Vec::new();
        for host in hosts {
            files.push(host_file(&self.folder, host));
            let fingerprint =
                self.issue(host.as_str(), ExtendedKeyUsagePurpose::ClientAuth, &files[files.len() - 1])?;
            register.0.insert(fingerprint, Enrolment { host: host.clone(), users: users.to_vec() });
        }
        files.sort();
        register.write(&self.folder).map(|()| files)
    }

    /// Withdraws the hosts' certificates, and returns those of the hosts that had none.
    pub fn revoke(&self, hosts: &[HostName]) -> Result<Vec<HostName>, Error> {
        let (mut register, mut unknown) = (Register::read(&self.folder)?, hosts.iter().collect::<ahash::AHashSet<_>>());
        register.0.retain(|_, enrolment| !unknown.remove(&enrolment.host));
        register.write(&self.folder)?;
        let (unknown, revoked): (Vec<_>, Vec<_>) = hosts.iter().cloned().partition(|host| unknown.contains(host));
        revoked.iter().for_each(|host| _ = fs::remove_file(host_file(&self.folder, host)));
        Ok(unknown)
    }
}
