//! What may cross threads. These assertions fail to compile when they do not hold; the
//! `compile_fail` examples in the documentation show the same from the user's side.

use std::cell::Cell;
use std::rc::Rc;

use coloop::net::{self, Incoming, TcpListener, TcpStream};
use coloop::{
    Activation, Builder, Cancelled, Coroutine, CoroutineRef, EventLoop, Events, Item, JoinError,
    JoinHandle, PollFd, ResumeError, Status, remote, sync,
};
use static_assertions::{assert_impl_all, assert_not_impl_any};

assert_not_impl_any!(Coroutine: Send, Sync);
assert_not_impl_any!(CoroutineRef: Send, Sync);
assert_not_impl_any!(JoinHandle<()>: Send, Sync);
assert_not_impl_any!(coloop::CancelScope: Send, Sync);
assert_not_impl_any!(coloop::Scope<'static, 'static>: Send, Sync);
assert_not_impl_any!(coloop::ScopedJoinHandle<'static, ()>: Send, Sync);
assert_not_impl_any!(coloop::SharedStacks: Send, Sync);
assert_not_impl_any!(sync::Condvar: Send, Sync);
assert_not_impl_any!(sync::Mutex<()>: Send, Sync);
assert_not_impl_any!(sync::MutexGuard<'static, ()>: Send, Sync);
assert_not_impl_any!(sync::OwnedPermit: Send, Sync);
assert_not_impl_any!(sync::Receiver<()>: Send, Sync);
assert_not_impl_any!(sync::RwLock<()>: Send, Sync);
assert_not_impl_any!(sync::Semaphore: Send, Sync);
assert_not_impl_any!(sync::Sender<()>: Send, Sync);
assert_not_impl_any!(sync::WaitGroup: Send, Sync);
assert_not_impl_any!(sync::WaitGroupMember: Send, Sync);
assert_not_impl_any!(EventLoop: Send, Sync);
assert_not_impl_any!(Item: Send, Sync);
assert_not_impl_any!(TcpListener: Send, Sync);
assert_not_impl_any!(TcpStream: Send, Sync);
assert_not_impl_any!(Incoming<'static>: Send, Sync);
assert_not_impl_any!(net::UdpSocket: Send, Sync);
assert_not_impl_any!(net::UnixDatagram: Send, Sync);
assert_not_impl_any!(net::UnixListener: Send, Sync);
assert_not_impl_any!(net::UnixStream: Send, Sync);
assert_not_impl_any!(coloop::io::Adapter<std::io::Stdin>: Send, Sync);
assert_not_impl_any!(coloop::signal::Signals: Send, Sync);
assert_not_impl_any!(remote::Sender<Rc<()>>: Send, Sync);
assert_not_impl_any!(remote::Receiver<Rc<()>>: Send, Sync);
assert_not_impl_any!(remote::JoinHandle<Rc<()>>: Send, Sync);

assert_impl_all!(coloop::fs::File: Send, Sync);
assert_impl_all!(net::DetachedTcpStream: Send, Sync);
assert_impl_all!(net::SharedPort: Send, Sync);
assert_impl_all!(remote::BlockingPool: Send, Sync);
assert_impl_all!(remote::JoinHandle<Cell<u8>>: Send, Sync, Unpin);
assert_impl_all!(remote::LoopHandle: Send, Sync);
assert_impl_all!(remote::Receiver<Cell<u8>>: Send, Sync);
assert_impl_all!(remote::Sender<Cell<u8>>: Send, Sync);
assert_impl_all!(Activation: Send, Sync);
assert_impl_all!(Builder: Send, Sync);
assert_impl_all!(Cancelled: Send, Sync);
assert_impl_all!(Events: Send, Sync);
assert_impl_all!(JoinError: Send, Sync);
assert_impl_all!(PollFd: Send, Sync);
assert_impl_all!(ResumeError: Send, Sync);
assert_impl_all!(Status: Send, Sync);
assert_impl_all!(coloop::CoroutineLocal<Rc<()>>: Sync);
assert_impl_all!(coloop::Elapsed: Send, Sync);
assert_impl_all!(sync::RecvError: Send, Sync);
assert_impl_all!(sync::SendError<()>: Send, Sync);
