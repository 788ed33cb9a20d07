//! A wire between a host and the master, which a test can hold up or cut.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex},
};

use crate::site::Site;

#[derive(Default)]
pub struct Relay {
    is_held: Mutex<bool>,
    released: Condvar,
    streams: Mutex<Vec<TcpStream>>,
}

impl Relay {
    /// An agent goes through it if its `LSF_ENVDIR` is the site's folder `relayed`.
    pub fn new(site: &Site) -> Arc<Self> {
        let (listener, relay, master) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Relay>::default(), site.port);
        let (port, tls) = (listener.local_addr().unwrap().port(), site.folder.path().join("conf/tls"));
        site.write(
            "relayed/lsf.conf",
            format!("#INCLUDE \"../conf/lsf.conf\"\nLSF_LIM_PORT={port}\nLOADSTONE_TLS_DIR={}\n", tls.display()),
        );
        let handle = relay.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(("127.0.0.1", master)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    relay.clone().carry(from.try_clone().unwrap(), to.try_clone().unwrap());
                }
                relay.streams.lock().unwrap().push(near);
            }
        });
        handle
    }

    fn carry(self: Arc<Self>, mut from: TcpStream, mut to: TcpStream) {
        to.set_nodelay(true).ok();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = from.read(&mut bytes) {
                drop(self.released.wait_while(self.is_held.lock().unwrap(), |is_held| *is_held));
                to.write_all(&bytes[..length]).ok();
            }
            to.shutdown(Shutdown::Write).ok();
        });
    }

    /// Holds all bytes back, or lets them go.
    pub fn hold(&self, is_held: bool) {
        *self.is_held.lock().unwrap() = is_held;
        self.released.notify_all();
    }

    /// Breaks every connection.
    pub fn cut(&self) {
        self.streams.lock().unwrap().drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }
}
