//! Files.

mod support;

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;

use coloop::fs::{self, File};
use coloop::signal::{Signal, Signals};
use coloop::{Elapsed, Events, PollFd, co_poll, run, spawn, timeout};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::stat::Mode;
use support::*;

#[test]
fn the_functions_do_what_their_namesakes_do() {
    let check = || {
        let root = Scratch::new();
        let (directory, first) = (root.0.join("a/b"), root.0.join("first"));
        fs::create_dir_all(&directory).unwrap();
        fs::write(&first, "hello").unwrap();
        assert_eq!(fs::copy(&first, directory.join("copy")).unwrap(), 5);
        fs::rename(&first, directory.join("moved")).unwrap();
        assert_eq!(fs::read(&first).unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(fs::read_to_string(directory.join("moved")).unwrap(), "hello");
        fs::remove_file(directory.join("moved")).unwrap();
        let names: Vec<_> =
            fs::read_dir(&directory).unwrap().iter().map(|it| it.file_name()).collect();
        assert_eq!(names, ["copy"]);
        assert!(fs::metadata(&directory).unwrap().is_dir());
        fs::remove_dir_all(&directory).unwrap();
        assert!(!fs::exists(&directory).unwrap());
    };
    check();
    run(check);
}

#[test]
fn a_call_that_blocks_holds_up_only_its_caller() {
    let root = Scratch::new();
    let fifo = root.0.join("fifo");
    nix::unistd::mkfifo(&fifo, Mode::S_IRWXU).unwrap();
    run(|| {
        // Opening either end blocks until the other is opened.
        let reader = spawn(with!(fifo => move || fs::read_to_string(fifo)));
        assert_eq!(timeout(2 * MS, || reader.wait()), Err(Elapsed));
        File::create(&fifo).unwrap().write_all(b"through").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), "through");
    });
}

#[test]
fn a_cancelled_caller_starts_nothing() {
    let root = Scratch::new();
    run(|| {
        let path = root.0.join("never");
        let task = spawn(with!(path => move || fs::write(path, "")));
        task.cancel();
        assert_cancelled(task.join().unwrap());
        assert!(!path.exists());
    });
}

#[test]
fn a_file_agrees_with_one_of_std_on_random_operations() {
    let root = Scratch::new();
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true);
    run(|| {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut ours = File::open_with(&options, root.0.join("ours")).unwrap();
        let mut theirs = options.open(root.0.join("theirs")).unwrap();
        for _ in 0..400 {
            let len = [0, 1, 100, 5000, 700_000][rng.usize(..5)];
            let offset = rng.i64(-10_000..10_000);
            let target = [SeekFrom::Start(len), SeekFrom::Current(offset), SeekFrom::End(offset)];
            match rng.usize(..6) {
                0 => {
                    let data = vec![rng.u8(..); len as usize];
                    ours.write_all(&data).and_then(|()| theirs.write_all(&data)).unwrap();
                }
                1 => ours.set_len(len).and_then(|()| theirs.set_len(len)).unwrap(),
                2 => {
                    let (mut read, mut expected) = (Vec::new(), Vec::new());
                    (&mut ours).take(len).read_to_end(&mut read).unwrap();
                    (&mut theirs).take(len).read_to_end(&mut expected).unwrap();
                    assert!(read == expected);
                }
                kind => {
                    assert_eq!(ours.seek(target[kind - 3]).ok(), theirs.seek(target[kind - 3]).ok())
                }
            }
        }
        ours.sync_all().unwrap();
        assert_eq!(ours.metadata().unwrap().len(), theirs.metadata().unwrap().len());
        assert_eq!(ours.into_std().unwrap().stream_position().ok(), theirs.stream_position().ok());
    });
}

#[test]
fn a_write_that_fails_halfway_reports_what_it_wrote_so_that_a_retry_is_right() {
    in_own_process(|| {
        let (root, _survives) = (Scratch::new(), Signals::new([Signal::from_raw(libc::SIGXFSZ)]));
        let limit = |bytes| setrlimit(Resource::RLIMIT_FSIZE, bytes, libc::RLIM_INFINITY).unwrap();
        run(|| {
            let mut writer = io::BufWriter::new(File::create(root.0.join("file")).unwrap());
            writer.write_all(b"0123456789").unwrap();
            limit(6);
            assert_eq!(writer.flush().unwrap_err().kind(), ErrorKind::FileTooLarge);
            limit(100);
            writer.flush().unwrap();
            assert_eq!(fs::read_to_string(root.0.join("file")).unwrap(), "0123456789");
        });
    });
}

fn file_of(end: impl Into<OwnedFd>) -> File {
    File::from_std(end.into().into())
}

#[test]
fn a_read_that_is_cut_short_loses_nothing() {
    run(|| {
        let (reader, mut writer) = io::pipe().unwrap();
        let mut file = file_of(reader);
        for _ in 0..2 {
            assert_eq!(timeout(20 * MS, || file.read(&mut [0; 100])).err(), Some(Elapsed));
        }
        writer.write_all(b"all of it").unwrap();
        drop(writer);
        let mut first = [0; 4];
        file.read_exact(&mut first).unwrap();
        assert_eq!((&first, &*io::read_to_string(file).unwrap()), (b"all ", "of it"));
    });
}

#[test]
fn a_write_that_is_cut_short_counts_as_done_and_its_failure_comes_next() {
    run(|| {
        let (reader, writer) = io::pipe().unwrap();
        let mut file = file_of(writer);
        let task = spawn(move || (file.write(&vec![0; 200_000]), file));
        co_poll(&mut [PollFd::new(&reader, Events::IN)], None).unwrap();
        task.cancel();
        let (written, mut file) = task.join().unwrap();
        assert_eq!(written.unwrap(), 200_000);
        drop(reader);
        assert_eq!(file.flush().unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}
