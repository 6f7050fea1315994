//! Giving a function its names.

/// Exports each function under the symbols before it: libco's, which C++ has mangled, and for C the
/// plain name. They are `extern "C"`, so a panic that got this far would abort.
macro_rules! export {
    (@one [$($symbol:literal),+] $signature:tt $result:ty, $body:block) => {
        const _: () = {
            export!(@body $signature $result, $body);
            $(export!(@symbol $symbol $signature $result);)+
        };
    };

    (@body ($($argument:ident: $type:ty),* $(,)?) $result:ty, $body:block) => {
        #[inline(never)]
        #[allow(unused_unsafe, reason = "some bodies are safe")]
        unsafe extern "C" fn body($($argument: $type),*) -> $result {
            // SAFETY: the caller keeps the contract in the header.
            unsafe { $body }
        }
    };

    (@symbol $symbol:literal ($($argument:ident: $type:ty),* $(,)?) $result:ty) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn exported($($argument: $type),*) -> $result {
                // SAFETY: likewise.
                unsafe { body($($argument),*) }
            }
        };
    };

    ($($symbols:tt fn $signature:tt -> $result:ty $body:block)+) => {
        $(export!(@one $symbols $signature $result, $body);)+
    };
}
