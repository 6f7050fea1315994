//! Waiting for the first of several things. The [`select!`](crate::select!) macro is the usual way
//! in, and this module has its arms.
//!
//! | Arm | Is ready when | Gives |
//! |---|---|---|
//! | [`recv`] | a message can be had, or the channel is closed | `Option<T>` |
//! | [`send`] | the message can be sent, or the channel is closed | `Result<(), SendError<T>>` |
//! | [`ready`] | a descriptor has events | `io::Result<Events>` |
//! | [`finished`] | a task has ended | `()` |
//! | [`cancelled`] | a [`CancelScope`](crate::CancelScope) is cancelled | `()` |
//! | [`signal`] | a signal has come | [`Signal`](crate::signal::Signal) |
//! | those of [`remote`] | as `recv`, `send` and `finished`, across threads | |
//! | [`after`], [`at`] | time has passed | `()` |
//! | `Option` of one of these | it is `Some`, and that is ready | what that gives |
//! | `&mut` slice of one of these | any is ready | its index, and what it gives |
//!
//! Exactly one arm takes effect. If several are ready, each is equally likely. Otherwise the caller
//! queues for all at once, and the first to serve it wins.
//!
//! ```
//! use coloop::{select, sync};
//!
//! coloop::run(|| {
//!     let (senders, receivers): (Vec<_>, Vec<_>) = (0..64).map(|_| sync::channel(1)).unzip();
//!     let mut arms: Vec<_> = receivers.iter().map(select::recv).collect();
//!     senders[40].send("hello").unwrap();
//!     assert_eq!(select::wait(&mut arms[..]), Ok((40, Some("hello"))));
//! });
//! ```

mod arms;
mod choose;
mod compose;
mod protocol;
pub mod remote;

pub use self::arms::{
    After, At, Cancellation, Finished, NextSignal, Ready, Recv, Send, after, at, cancelled,
    finished, ready, recv, send, signal,
};
pub use self::choose::wait;
pub use self::compose::Either;
pub use self::protocol::Arms;

/// Waits until one of several [arms](mod@crate::select) is ready, lets only that one take effect,
/// and evaluates its body.
///
/// Each arm is `pattern = arm => body`, with commas as in a `match`. The pattern must match
/// whatever the arm gives. The arms are evaluated in order, so one that looks at a pending message
/// goes before the [`send`] that borrows it. The borrows have ended by the time a body runs, and it
/// may `break`, `return` or use `?`. Past about 60 arms, use a slice.
///
/// The result is `Ok` with the value of the body, or `Err(`[`Cancelled`](crate::Cancelled)`)` if
/// the caller was cancelled before any arm took effect.
///
/// ```
/// use std::time::Duration;
/// use coloop::{select, sync};
///
/// coloop::run(|| {
///     let (sender, numbers) = sync::channel(0);
///     let worker = coloop::spawn(move || sender.send(7).map(|()| sender));
///     let mut sum = 0;
///     let outcome = loop {
///         select! {
///             number = select::recv(&numbers) => sum += number.unwrap(),
///             () = select::finished(&worker) => break worker.join(),
///             () = select::after(Duration::from_secs(60)) => panic!("a minute of silence"),
///         }?;
///     };
///     assert!(sum == 7 && outcome.is_ok());
///     Ok::<(), coloop::Cancelled>(())
/// })?;
/// # Ok::<(), coloop::Cancelled>(())
/// ```
#[macro_export]
macro_rules! select {
    // Puts the arms into one form, one at a time, since a block needs no comma.
    (@parse [$($done:tt)*] $pattern:pat = $arm:expr => $body:block, $($rest:tt)*) => {
        $crate::select!(@parse [$($done)* ($pattern, $arm, $body)] $($rest)*)
    };
    (@parse [$($done:tt)*] $pattern:pat = $arm:expr => $body:block $($rest:tt)*) => {
        $crate::select!(@parse [$($done)* ($pattern, $arm, $body)] $($rest)*)
    };
    (@parse [$($done:tt)*] $pattern:pat = $arm:expr => $body:expr $(, $($rest:tt)*)?) => {
        $crate::select!(@parse [$($done)* ($pattern, $arm, $body)] $($($rest)*)?)
    };
    (@parse [$(($pattern:pat, $arm:expr, $body:expr))+]) => {{
        let chosen = $crate::select::wait($crate::select!(@arms $($arm),+));
        match chosen {
            // The branch that is never taken keeps this from being dead code if all bodies diverge.
            ::core::result::Result::Ok(chosen) => ::core::result::Result::Ok(if true {
                $crate::select!(@bodies chosen $(($pattern, $body))+)
            } else {
                ::core::option::Option::None.unwrap()
            }),
            ::core::result::Result::Err(cancelled) => ::core::result::Result::Err(cancelled),
        }
    }};
    (@parse $($malformed:tt)*) => {
        ::core::compile_error!("select! takes one or more arms of the form `pattern = arm => body`")
    };

    (@arms $only:expr) => { $only };
    (@arms $first:expr, $($rest:expr),+) => { ($first, $crate::select!(@arms $($rest),+)) };

    (@bodies $chosen:ident ($pattern:pat, $body:expr)) => {{
        let $pattern = $chosen;
        $body
    }};
    (@bodies $chosen:ident $first:tt $($rest:tt)+) => {
        match $chosen {
            $crate::select::Either::Left($chosen) => $crate::select!(@bodies $chosen $first),
            $crate::select::Either::Right($chosen) => $crate::select!(@bodies $chosen $($rest)+),
        }
    };

    ($($arms:tt)*) => { $crate::select!(@parse [] $($arms)*) };
}
