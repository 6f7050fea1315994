//! An open file, and what becomes of an operation whose caller is cancelled halfway.
//!
//! | Cancelled while a thread does its | The call | And the next one |
//! |---|---|---|
//! | read | fails | gets the bytes, or seeks back over them |
//! | write | succeeds | waits for it, and reports its error |
//! | seek | fails; the thread only measures | waits for it |

use std::collections::VecDeque;
use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, IoSliceMut, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use rustix::io::{ReadWriteFlags, preadv2};

use crate::event_loop::{Cost, begin_operation, is_cancellable};
use crate::remote::{BlockingPool, JoinHandle, unblock};
use crate::sys::limits::explain_open;

/// Copying this much takes well under a quantum.
const MOST_AT_ONCE: usize = 512 << 10;

/// As [`std::fs::File`]. It is `Send`, and belongs to no loop.
///
/// A read of data that is in the page cache needs no other thread. Every other call does, so put a
/// [`BufWriter`](io::BufWriter) in front of small writes.
///
/// A task that may be cancelled should end with `shield(|| writer.flush())`. Once it is cancelled,
/// every write fails, and so does the one that a `BufWriter` makes when it is dropped. A write that
/// is under way at that moment counts as done: the next call on the file waits for it and reports
/// its failure, but dropping the file does neither.
#[derive(Debug)]
pub struct File {
    file: Arc<fs::File>,
    /// An operation that has outlived its call.
    left_over: Option<JoinHandle<Done>>,
    /// Bytes before the file's own position that the user has yet to read.
    unread: VecDeque<u8>,
}

#[derive(Debug)]
enum Done {
    Read(io::Result<Vec<u8>>),
    Measured(io::Result<u64>),
    /// How much, and why not more.
    Written(usize, io::Result<()>),
}

impl File {
    /// Opens a file for reading.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open_with(OpenOptions::new().read(true), path)
    }

    /// Opens a file for writing. It is created, or else emptied.
    #[track_caller]
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open_with(OpenOptions::new().write(true).create(true).truncate(true), path)
    }

    /// As [`OpenOptions::open`].
    #[track_caller]
    pub fn open_with(options: &OpenOptions, path: impl AsRef<Path>) -> io::Result<Self> {
        let (options, path) = (options.clone(), path.as_ref().to_owned());
        unblock(move || options.open(path)).map(Self::from_std).map_err(explain_open)
    }

    /// Takes over a file of std's.
    pub fn from_std(file: fs::File) -> Self {
        Self { file: Arc::new(file), left_over: None, unread: VecDeque::new() }
    }

    /// Turns this into a file of std's, at the same position.
    ///
    /// # Errors
    ///
    /// As for a seek. So it fails on a pipe if a cancelled read has taken bytes that are unread.
    #[track_caller]
    pub fn into_std(mut self) -> io::Result<fs::File> {
        self.rewind_unread()?;
        if !self.unread.is_empty() {
            let message = format!("{} bytes have been taken and not read", self.unread.len());
            return Err(io::Error::new(io::ErrorKind::NotSeekable, message));
        }
        // A worker may not have let go of it yet.
        Arc::try_unwrap(self.file).or_else(|shared| shared.try_clone().map_err(explain_open))
    }

    /// As [`std::fs::File::metadata`].
    #[track_caller]
    pub fn metadata(&mut self) -> io::Result<Metadata> {
        self.call(fs::File::metadata)
    }

    /// As [`std::fs::File::set_len`].
    #[track_caller]
    pub fn set_len(&mut self, len: u64) -> io::Result<()> {
        self.rewind_unread()?;
        self.call(move |file| file.set_len(len))
    }

    /// As [`std::fs::File::sync_all`].
    #[track_caller]
    pub fn sync_all(&mut self) -> io::Result<()> {
        self.call(fs::File::sync_all)
    }

    /// As [`std::fs::File::sync_data`].
    #[track_caller]
    pub fn sync_data(&mut self) -> io::Result<()> {
        self.call(fs::File::sync_data)
    }

    #[track_caller]
    fn call<T: Send + 'static>(
        &mut self,
        f: impl FnOnce(&fs::File) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.settle()?;
        let file = Arc::clone(&self.file);
        unblock(move || f(&file))
    }

    /// Runs `f` on the pool. If the caller is cancelled after it has started, it is left over.
    #[track_caller]
    fn start(&mut self, f: impl FnOnce(&fs::File) -> Done + Send + 'static) -> io::Result<Done> {
        let file = Arc::clone(&self.file);
        let job = self.left_over.insert(BlockingPool::global().spawn(move || f(&file))?);
        if let Err(cancelled) = job.wait() {
            self.left_over.take_if(|job| job.withdraw());
            return Err(cancelled.into());
        }
        Ok(self.left_over.take().expect("it has just been set").join()?)
    }

    /// Begins every operation: waits for what is left over, and keeps what that has read.
    #[track_caller]
    fn settle(&mut self) -> io::Result<()> {
        begin_operation(Cost::SystemCall)?;
        if let Some(job) = &self.left_over {
            job.wait()?;
        }
        match self.left_over.take().map(JoinHandle::join).transpose()? {
            Some(Done::Read(Ok(bytes))) => self.unread = bytes.into(),
            Some(Done::Written(_, result)) => result?,
            _ => {}
        }
        Ok(())
    }

    /// Makes the file's own position the user's. A pipe has none, and keeps its unread bytes.
    #[track_caller]
    fn rewind_unread(&mut self) -> io::Result<()> {
        self.settle()?;
        if !self.unread.is_empty() {
            match (&*self.file).seek_relative(-(self.unread.len() as i64)) {
                Ok(()) => self.unread.clear(),
                Err(error) if error.kind() == io::ErrorKind::NotSeekable => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Read for File {
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.settle()?;
        if !self.unread.is_empty() || buffer.is_empty() {
            return self.unread.read(buffer);
        }
        if !is_cancellable() {
            return (&*self.file).read(buffer);
        }
        let room = buffer.len().min(MOST_AT_ONCE);
        let slices = &mut [IoSliceMut::new(&mut buffer[..room])];
        // Linux 5.9 and 5.10 can give zero before the end, so only a thread may report the end.
        if let Ok(len @ 1..) = preadv2(&*self.file, slices, u64::MAX, ReadWriteFlags::NOWAIT) {
            return Ok(len);
        }
        let read = move |mut file: &fs::File| {
            let mut bytes = vec![0; room];
            let result = file.read(&mut bytes).map(|len| bytes.truncate(len));
            Done::Read(result.map(|()| bytes))
        };
        let Done::Read(bytes) = self.start(read)? else { unreachable!("the job reads") };
        bytes?.as_slice().read(buffer)
    }
}

impl Write for File {
    #[track_caller]
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.rewind_unread()?;
        if !is_cancellable() {
            return (&*self.file).write(data);
        }
        let data = data[..data.len().min(MOST_AT_ONCE)].to_vec();
        let len = data.len();
        match self.start(move |file| write_all_counting(file, &data)) {
            Ok(Done::Written(0, Err(error))) => Err(error),
            // An error after a part comes again when the caller writes the rest.
            Ok(Done::Written(written, _)) => Ok(written),
            Err(error) if self.left_over.is_none() => Err(error),
            _ => Ok(len),
        }
    }

    #[track_caller]
    fn flush(&mut self) -> io::Result<()> {
        self.settle()
    }
}

/// All of it, since the caller may have been told so by the time that this ends.
fn write_all_counting(mut file: &fs::File, data: &[u8]) -> Done {
    let mut written = 0;
    while written < data.len() {
        match file.write(&data[written..]) {
            Ok(0) => return Done::Written(written, Err(io::ErrorKind::WriteZero.into())),
            Ok(len) => written += len,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Done::Written(written, Err(error)),
        }
    }
    Done::Written(written, Ok(()))
}

impl Seek for File {
    #[track_caller]
    fn seek(&mut self, mut target: SeekFrom) -> io::Result<u64> {
        self.rewind_unread()?;
        // Only finding the end can block.
        if matches!(target, SeekFrom::End(_)) && is_cancellable() {
            let measure = move |mut file: &fs::File| {
                let before = file.stream_position()?;
                let position = file.seek(target);
                file.seek(SeekFrom::Start(before)).and(position)
            };
            let Done::Measured(position) = self.start(move |file| Done::Measured(measure(file)))?
            else {
                unreachable!("the job measures")
            };
            target = SeekFrom::Start(position?);
        }
        (&*self.file).seek(target)
    }
}

#[cfg(test)]
mod tests {
    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;

    /// A read of a regular file cannot be held up from outside, so this leaves one over by hand.
    #[test]
    fn bytes_that_a_cancelled_read_took_do_not_move_the_position() {
        let mut file = File::from_std(memfd_create("test", MemfdFlags::CLOEXEC).unwrap().into());
        file.write_all(b"abcdef").unwrap();
        file.left_over = Some(crate::spawn_blocking(|| Done::Read(Ok(b"cdef".into()))));
        file.read_exact(&mut [0]).unwrap();
        file.write_all(b"D").unwrap();
        assert_eq!(file.stream_position().unwrap(), 4);
        file.rewind().unwrap();
        assert_eq!(io::read_to_string(file).unwrap(), "abcDef");
    }

    #[test]
    fn a_pipe_is_not_given_back_as_if_nothing_had_been_taken() {
        let mut file = File::from_std(std::os::fd::OwnedFd::from(io::pipe().unwrap().0).into());
        file.left_over = Some(crate::spawn_blocking(|| Done::Read(Ok(b"abc".into()))));
        assert_eq!(file.into_std().unwrap_err().kind(), io::ErrorKind::NotSeekable);
    }
}
