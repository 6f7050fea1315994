//! Reading and writing TCP and Unix streams.
//!
//! The common calls are inlined into the user's loop, down to the system call and the switch. Each
//! return after either would be mispredicted, which is 3% of an echo at 1,000 connections.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::AsFd;

use rustix::net::{ReturnFlags, SendAncillaryBuffer, recvmsg, sendmsg};

use crate::event_loop::{Operation, Source};
use crate::sys::socket::{NEVER_BLOCK, RecvFlags, receive};

const MOST_SLICES: usize = libc::UIO_MAXIOV as usize;

#[inline(always)]
#[track_caller]
pub(super) fn receive_bytes(
    stream: &Source<impl AsFd>,
    buffer: &mut [u8],
    flags: RecvFlags,
) -> io::Result<usize> {
    if buffer.is_empty() {
        return Ok(0);
    }
    stream.perform(Operation::Read, |socket| receive(socket, buffer, flags))
}

#[inline(always)]
#[track_caller]
pub(super) fn read_vectored(
    stream: &Source<impl AsFd>,
    buffers: &mut [IoSliceMut<'_>],
) -> io::Result<usize> {
    let Some(first) = buffers.iter().position(|buffer| !buffer.is_empty()) else { return Ok(0) };
    let end = buffers.len().min(first + MOST_SLICES);
    let buffers = &mut buffers[first..end];
    let (len, flags) = stream.perform(Operation::Read, |_| {
        let received = recvmsg(stream.file(), buffers, &mut <_>::default(), RecvFlags::DONTWAIT)?;
        Ok((received.bytes, received.flags))
    })?;
    // Control data ends a read early, and is reported as cut off since there is no room for it.
    if !flags.contains(ReturnFlags::CTRUNC) && len < buffers.iter().map(|it| it.len()).sum() {
        stream.note_short_read();
    }
    Ok(len)
}

#[track_caller]
pub(super) fn write_vectored(
    stream: &Source<impl AsFd>,
    data: &[IoSlice<'_>],
) -> io::Result<usize> {
    let data = &data[data.iter().take_while(|slice| slice.is_empty()).count()..];
    let data = &data[..data.len().min(MOST_SLICES)];
    stream.perform(Operation::Write, |_| {
        Ok(sendmsg(stream.file(), data, &mut SendAncillaryBuffer::default(), NEVER_BLOCK)?)
    })
}

/// As `impl_data_socket`, for a stream that has a method `read_bytes`.
macro_rules! impl_stream {
    ($stream:ident, $std:ty, $address:ty) => {
        crate::net::socket::impl_data_socket!($stream, $std, $address);

        impl $stream {
            /// As [`Read::read`](std::io::Read::read), but leaves the data to be read again.
            #[track_caller]
            pub fn peek(&self, buffer: &mut [u8]) -> std::io::Result<usize> {
                let peek = crate::sys::socket::RecvFlags::PEEK;
                crate::net::bytes::receive_bytes(&self.0, buffer, peek)
            }

            /// Shuts down one or both directions, which ends the waits in them.
            pub fn shutdown(&self, how: std::net::Shutdown) -> std::io::Result<()> {
                self.0.shutdown(how)
            }
        }

        crate::net::bytes::impl_stream!(@transfers $stream);
        crate::net::bytes::impl_stream!(@transfers &$stream);
    };
    (@transfers $stream:ty) => {
        impl std::io::Read for $stream {
            #[inline(always)]
            #[track_caller]
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                self.read_bytes(buffer)
            }

            #[track_caller]
            fn read_vectored(
                &mut self,
                buffers: &mut [std::io::IoSliceMut<'_>],
            ) -> std::io::Result<usize> {
                crate::net::bytes::read_vectored(&self.0, buffers)
            }
        }

        impl std::io::Write for $stream {
            #[inline(always)]
            #[track_caller]
            fn write(&mut self, data: &[u8]) -> std::io::Result<usize> {
                let write = crate::event_loop::Operation::Write;
                self.0.perform(write, |socket| crate::sys::socket::send(socket, data))
            }

            /// As std's, which is not inlined.
            #[inline(always)]
            #[track_caller]
            fn write_all(&mut self, mut data: &[u8]) -> std::io::Result<()> {
                while !data.is_empty() {
                    match self.write(data)? {
                        0 => return Err(std::io::ErrorKind::WriteZero.into()),
                        len => data = &data[len..],
                    }
                }
                Ok(())
            }

            #[track_caller]
            fn write_vectored(&mut self, data: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                crate::net::bytes::write_vectored(&self.0, data)
            }

            fn flush(&mut self) -> std::io::Result<()> {
                Ok(())
            }
        }
    };
}

pub(super) use impl_stream;
