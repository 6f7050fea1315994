//! Files in the page cache, with both cores free for the blocking pool.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, process};

use tokio::io::AsyncReadExt;

use crate::Result;
use crate::child::{Core, on_core};
use crate::measure::{on_tokio, race, time};
use crate::report::heading;

const CALLS: usize = 500;

pub fn run() -> Result {
    heading("Files, nanoseconds for each call");
    let path = env::temp_dir().join(format!("coloop-bench-file-{}", process::id()));
    for len in [4 << 10, 256 << 10] {
        for is_whole in [true, false] {
            fs::write(&path, vec![1; if is_whole { len } else { len * CALLS }])?;
            let ours = || coloop::run(|| read(&path, len, is_whole)).unwrap();
            let theirs = || on_tokio(read_on_tokio(path.clone(), len, is_whole)).unwrap();
            let work = format!(
                "{} of {} KiB",
                if is_whole { "fs::read" } else { "File::read" },
                len >> 10
            );
            let row =
                on_core(Core::Both, || race(work, CALLS, &[("coloop", &ours), ("tokio", &theirs)]));
            row.against("tokio", None).print();
        }
    }
    Ok(fs::remove_file(path)?)
}

fn read(path: &Path, len: usize, is_whole: bool) -> io::Result<Duration> {
    let (mut file, mut buffer) = (coloop::fs::File::open(path)?, vec![0; len]);
    let call = |_| match is_whole {
        true => assert_eq!(coloop::fs::read(path).unwrap().len(), len),
        false => file.read_exact(&mut buffer).unwrap(),
    };
    Ok(time(|| (0..CALLS).for_each(call)))
}

async fn read_on_tokio(path: PathBuf, len: usize, is_whole: bool) -> io::Result<Duration> {
    let (mut file, mut buffer) = (tokio::fs::File::open(&path).await?, vec![0; len]);
    let start = Instant::now();
    for _ in 0..CALLS {
        match is_whole {
            true => assert_eq!(tokio::fs::read(&path).await?.len(), len),
            false => _ = file.read_exact(&mut buffer).await?,
        }
    }
    Ok(start.elapsed())
}
