//! `libcolib`: the interface of Tencent's libco, on coloop. `include/co_routine.h` documents it.
//!
//! This crate only translates: handles, attributes, error codes. The hooks come with coloop.

#[macro_use]
mod export;

mod attributes;
mod conditions;
mod event_loop;
mod hooks;
mod mistake;
mod mutex;
mod one_thread;
mod routines;
mod specific;
mod table;
