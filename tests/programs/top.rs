//! `shmtool top` on a real terminal.

use std::{
    fs::File,
    io::{Read, Write},
};

use nix::pty::{Winsize, openpty};

use crate::support::*;

#[test]
fn top_lists_the_busiest_first_filters_as_one_types_and_quits() {
    let sandbox = Sandbox::with_hosts("host,ut,resources\nidle,0,gpu\nloaded,1,\n");
    sandbox.run(&["shmtool", "top"]).failed_with("needs a terminal");
    let pty = openpty(&Winsize { ws_row: 20, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    // In a session of its own, so that it does not take the terminal of whoever runs the tests.
    let mut command = sandbox.command("setsid");
    command.arg("--ctty").arg(program("shmtool")).arg("top").stdin(pty.slave.try_clone().unwrap()).stdout(pty.slave);
    let (mut top, mut terminal, mut screen) =
        (Daemon(command.spawn().unwrap()), File::from(pty.master), vt100::Parser::new(20, 100, 0));
    drop(command);
    let mut after = |keys: &str, shows: fn(&str) -> bool| {
        terminal.write_all(keys.as_bytes()).unwrap();
        eventually(&format!("the screen answers {keys:?}"), || {
            let mut bytes = [0; 1 << 16];
            let length = terminal.read(&mut bytes).unwrap_or(0);
            screen.process(&bytes[..length]);
            shows(&screen.screen().contents()).then_some(())
        });
    };
    after("", |screen| {
        screen.contains("2 hosts: 2 ok") && screen.find("loaded").is_some_and(|first| screen[first..].contains("idle"))
    });
    after("r", |screen| screen.find("idle").is_some_and(|first| screen[first..].contains("loaded")));
    after("/gpuu", |screen| screen.contains("did you mean `gpu`?"));
    after("\x7f\r", |screen| screen.contains("1 listed") && !screen.contains("loaded") && !screen.contains("did you"));
    after("q", |screen| !screen.contains("listed"));
    assert!(top.0.wait().unwrap().success());
}
