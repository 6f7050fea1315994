//! coloop beside tokio, may, bare corosensei and a bare epoll loop, in one run.
//!
//! `cargo bench` runs every section, and `cargo bench -- NAME...` only those named.
//! `docs/performance.md` describes the method.

#[path = "../../tests/support/allocations.rs"]
mod allocations;
mod child;
mod contention;
mod files;
mod hand_offs;
mod libcolib;
mod measure;
mod memory;
#[path = "../../tests/support/programs.rs"]
mod programs;
mod report;
mod scopes;
mod select;
mod serving;
mod switching;
mod threads;
mod timers;

use std::env;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

type Section = (&'static str, fn() -> Result);

const SECTIONS: [Section; 14] = [
    ("switching", switching::run),
    ("hand-offs", hand_offs::run),
    ("contention", contention::run),
    ("select", select::run),
    ("scopes", scopes::run),
    ("timers", timers::run),
    ("threads", threads::run),
    ("files", files::run),
    ("echo", serving::rates::echo),
    ("io", serving::rates::other_io),
    ("http", serving::wrk::run),
    ("cost", serving::cost::run),
    ("memory", memory::run),
    ("libcolib", libcolib::run),
];

fn main() -> Result {
    let args: Vec<String> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    may::config().set_workers(1).set_pool_capacity(10_000);

    // Measurements that need a process of their own run this program again.
    match args[..] {
        ["--server", runtime, service] => return serving::serve(runtime, service),
        ["--client", ref load @ ..] => return serving::load(load.try_into()?),
        ["--handler", requests] => return serving::cost::call_handler(requests),
        ["--sleepers", runtime, count] => return memory::hold(runtime, count),
        _ => {}
    }

    let names = SECTIONS.map(|(name, _)| name);
    if let Some(unknown) = args.iter().find(|arg| !names.contains(arg)) {
        return Err(format!("there is no section {unknown}; there are {}", names.join(", ")).into());
    }
    child::prepare()?;
    for (name, section) in SECTIONS {
        if args.is_empty() || args.contains(&name) {
            section()?;
        }
    }
    Ok(())
}
