//! What the test programs share. Including it also arms a watchdog.
#![allow(dead_code, reason = "each test program uses a part")]

pub mod programs;
pub mod resolver;

use std::any::Any;
use std::cell::RefCell;
use std::fmt::{Debug, Display};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::SocketAddr;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process::{self, Command, Output};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use coloop::net::{TcpListener, TcpStream, UnixListener};
use coloop::{Builder, Coroutine, EventLoop, JoinHandle, SharedStacks};
use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use socket2::{Domain, Socket, Type};

pub const MS: Duration = Duration::from_millis(1);
/// A timeout that must not expire.
pub const LONG: Duration = Duration::from_secs(1000);

/// Kills a program that hangs. The test harness has named the slow test by then.
#[used]
#[unsafe(link_section = ".init_array")]
static WATCHDOG: extern "C" fn() = {
    extern "C" fn arm() {
        nix::unistd::alarm::set(180);
    }
    arm
};

/// What happened, in order.
#[derive(Clone, Default)]
pub struct Log(Rc<RefCell<Vec<String>>>);

impl Log {
    pub fn push(&self, event: impl Display) {
        self.0.borrow_mut().push(event.to_string());
    }

    pub fn take(&self) -> Vec<String> {
        self.0.take()
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// A value that logs `event` when it is dropped.
    pub fn on_drop(&self, event: &'static str) -> Defer<impl FnOnce() + use<>> {
        let log = self.clone();
        defer(move || log.push(event))
    }
}

pub struct Defer<F: FnOnce()>(Option<F>);

pub fn defer<F: FnOnce()>(f: F) -> Defer<F> {
    Defer(Some(f))
}

impl<F: FnOnce()> Drop for Defer<F> {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

/// Clones the named variables into a closure: `with!(log => move || log.push("x"))`.
#[macro_export]
macro_rules! with {
    ($($name:ident),+ => $closure:expr $(,)?) => {{
        $(let $name = $name.clone();)+
        $closure
    }};
}

/// A coroutine driven by hand that has run until it first suspends.
pub fn started<T>(f: impl FnOnce() -> T + 'static) -> Coroutine {
    let coroutine = coloop::co_create(|| drop(f())).unwrap();
    coloop::co_resume(&coroutine).unwrap();
    coroutine
}

pub fn one_shared_stack() -> SharedStacks {
    SharedStacks::new(1, 256 << 10).unwrap()
}

pub fn spawn_shared<T: 'static>(
    stacks: &SharedStacks,
    f: impl FnOnce() -> T + 'static,
) -> JoinHandle<T> {
    // SAFETY: the tests lend nothing from a shared stack.
    unsafe { Builder::new().spawn_shared(stacks, f) }.unwrap()
}

/// The two ends of a connection.
pub fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

/// A name that no other test and no other process has.
fn unique_name() -> String {
    static NAMED: AtomicUsize = AtomicUsize::new(0);
    format!("coloop-test-{}-{}", process::id(), NAMED.fetch_add(1, Relaxed))
}

pub fn unix_address() -> SocketAddr {
    SocketAddr::from_abstract_name(unique_name()).unwrap()
}

pub fn unix_listener() -> UnixListener {
    UnixListener::bind_addr(&unix_address()).unwrap()
}

/// A new directory, which is removed with this.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Self {
        let path = env::temp_dir().join(unique_name());
        std::fs::create_dir(&path).unwrap();
        Self(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).unwrap();
    }
}

/// For what another thread or process is sure to bring about.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    while !holds() {
        coloop::sleep(MS).unwrap();
    }
}

/// It is bound, so that nobody else gets its port, and does not listen.
pub fn refuser() -> (std::net::SocketAddr, Socket) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    (socket.local_addr().unwrap().as_socket().unwrap(), socket)
}

/// A listener whose backlog is full, so that it answers nobody, and what fills it.
pub fn black_hole() -> (std::net::SocketAddr, impl Sized) {
    let (address, listener) = refuser();
    listener.listen(0).unwrap();
    let filler = std::net::TcpStream::connect(address).unwrap();
    coloop::co_poll(&mut [coloop::PollFd::new(&listener, coloop::Events::IN)], None).unwrap();
    (address, (listener, filler))
}

/// Opens descriptors until there is none left. Only for a test in its own process.
pub fn use_up_descriptors() -> Vec<std::fs::File> {
    setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
    std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect()
}

pub fn panicking_waker() -> Waker {
    struct Bomb;
    impl Wake for Bomb {
        fn wake(self: Arc<Self>) {
            panic::resume_unwind(Box::new(()));
        }
    }
    Waker::from(Arc::new(Bomb))
}

/// How often the calling thread has gone to sleep.
pub fn sleeps() -> i64 {
    getrusage(UsageWho::RUSAGE_THREAD).unwrap().voluntary_context_switches()
}

pub fn turn_once() {
    EventLoop::current().unwrap().turn(Some(Duration::ZERO)).unwrap();
}

pub fn turn_until(mut is_done: impl FnMut() -> bool) {
    while !is_done() {
        EventLoop::current().unwrap().turn(Some(MS)).unwrap();
    }
}

pub fn turn_for(duration: Duration) {
    let start = Instant::now();
    turn_until(|| start.elapsed() >= duration);
}

/// Whether anything but a descriptor could bring the loop work.
pub fn has_timers() -> bool {
    EventLoop::current().unwrap().next_deadline().is_some()
}

pub fn message_of(panic: Box<dyn Any + Send>) -> String {
    panic
        .downcast::<String>()
        .map_or_else(|it| it.downcast::<&str>().unwrap().to_string(), |it| *it)
}

pub fn panic_message<T: Debug>(f: impl FnOnce() -> T) -> String {
    message_of(panic::catch_unwind(AssertUnwindSafe(f)).unwrap_err())
}

#[track_caller]
pub fn assert_contains(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_cancelled<T: Debug>(result: io::Result<T>) {
    assert_eq!(result.unwrap_err().raw_os_error(), Some(libc::ECANCELED));
}

/// Runs `f` in a new process that runs the calling test and no other.
pub fn output_of(f: impl FnOnce()) -> Output {
    const IN_CHILD: &str = "COLOOP_TEST_CHILD";
    if env::var_os(IN_CHILD).is_some() {
        f();
        eprintln!("{REACHED_THE_END}");
        process::exit(0);
    }
    Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(IN_CHILD, "")
        .output()
        .unwrap()
}

const REACHED_THE_END: &str = "the test reached its end";

/// For a test that changes or measures the whole process.
pub fn in_own_process(f: impl FnOnce()) {
    let output = output_of(f);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && errors.contains(REACHED_THE_END),
        "{}\n{errors}",
        output.status
    );
}

/// What the whole process has allocated and not freed, plus what running threads have cached.
pub fn heap_bytes() -> usize {
    // SAFETY: it only reads the allocator's statistics.
    let statistics = unsafe { libc::mallinfo2() };
    statistics.uordblks + statistics.hblkhd
}

/// Calls `f` with 0 to 199, each time on a new thread, and checks that the heap does not grow.
pub fn assert_leaks_nothing(f: fn(u64)) {
    in_own_process(|| {
        let [first, second] = [0..20, 20..200].map(|rounds| {
            rounds.for_each(|round| thread::spawn(move || f(round)).join().unwrap());
            heap_bytes()
        });
        // The harness and the allocator's caches move it a little.
        assert!(second < first + 4096, "it grew from {first} to {second} bytes");
    });
}
