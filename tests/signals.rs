//! Unix signals. Each test has a process of its own.

mod support;

use std::io::ErrorKind;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{iter, thread};

use coloop::remote::Cores;
use coloop::signal::{Signal, Signals};
use coloop::{Elapsed, run, select, timeout};
use nix::sys::signal::{SIGUSR1, SigHandler, signal};
use support::*;

/// The handler runs on the calling thread, before this returns.
fn raise(signal: Signal) {
    // SAFETY: it takes no pointers.
    assert_eq!(unsafe { libc::raise(signal.as_raw()) }, 0);
}

#[test]
fn a_signal_on_any_thread_wakes_every_loop_that_asked_for_it() {
    in_own_process(|| {
        let listening = Barrier::new(4);
        thread::scope(|scope| {
            scope.spawn(|| {
                listening.wait();
                thread::sleep(5 * MS);
                raise(Signal::TERM);
            });
            let received = Cores::new(3).run(|_| {
                let signals = Signals::new([Signal::INT, Signal::TERM])?;
                listening.wait();
                std::io::Result::Ok(signals.recv()?)
            });
            assert_eq!(received.unwrap(), [Signal::TERM; 3]);
        });
    });
}

#[test]
fn no_signal_of_a_long_exchange_is_lost() {
    in_own_process(|| {
        let signals = Signals::new([Signal::USR1]).unwrap();
        let (ask, asked) = std::sync::mpsc::channel();
        thread::spawn(move || asked.iter().for_each(raise));
        let exchange = || {
            for _ in 0..2000 {
                ask.send(Signal::USR1).unwrap();
                assert_eq!(signals.recv(), Ok(Signal::USR1));
            }
        };
        exchange();
        run(exchange);
    });
}

#[test]
fn repeats_count_once_and_hide_no_other_signal() {
    in_own_process(|| {
        let last = Signal::from_raw(libc::SIGRTMAX());
        let signals = Signals::new([Signal::HUP, Signal::TERM, last]).unwrap();
        [Signal::HUP, Signal::HUP, Signal::TERM, last].into_iter().for_each(raise);
        assert_eq!(signals.try_recv(), Some(Signal::HUP));
        raise(Signal::HUP);
        let rest: Vec<_> = iter::from_fn(|| signals.try_recv()).collect();
        assert_eq!(rest, [Signal::TERM, last, Signal::HUP]);
    });
}

#[test]
fn a_select_takes_a_signal_and_a_cancelled_wait_takes_none() {
    in_own_process(|| {
        run(|| {
            let signals = Signals::new([Signal::USR2]).unwrap();
            let cancelled = timeout(MS, || {
                _ = coloop::sleep(LONG);
                raise(Signal::USR2);
                assert!(signals.recv().is_err());
            });
            assert_eq!(cancelled, Err(Elapsed));
            assert_eq!(select::wait(select::signal(&signals)), Ok(Signal::USR2));
            coloop::spawn(|| raise(Signal::USR2));
            assert_eq!(select::wait(select::signal(&signals)), Ok(Signal::USR2));
        });
    });
}

#[test]
fn an_earlier_handler_is_still_called() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count(_: libc::c_int) {
        CALLS.fetch_add(1, Relaxed);
    }
    in_own_process(|| {
        // SAFETY: the handler only counts.
        unsafe { signal(SIGUSR1, SigHandler::Handler(count)) }.unwrap();
        let signals = Signals::new([Signal::USR1]).unwrap();
        raise(Signal::USR1);
        assert_eq!((signals.try_recv(), CALLS.load(Relaxed)), (Some(Signal::USR1), 1));
    });
}

#[test]
fn what_cannot_be_caught_is_refused_by_name() {
    for (number, name) in
        [(9, "SIGKILL"), (11, "SIGSEGV"), (0, "signal 0"), (32, "signal 32"), (65, "signal 65")]
    {
        let error = Signals::new([Signal::from_raw(number)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_eq!(error.to_string(), format!("{name} cannot be caught"));
    }
}
