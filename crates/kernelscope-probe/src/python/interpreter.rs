//! The few functions of CPython's stable ABI that the probe needs, found in the running program.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::libraries::Library;
use crate::process::Process;

type Raw = *mut c_void;
const OLDEST_MINOR_VERSION: u32 = 9;
/// `Py_file_input`.
const MODULE_SYNTAX: c_int = 257;

macro_rules! interpreter {
    ($($name:ident: $type:ty;)*) => {
        #[allow(non_snake_case)]
        pub struct Interpreter { $($name: $type,)* }

        impl Interpreter {
            fn find(program: &Library) -> Option<Self> {
                Some(Self {$(
                    // SAFETY: the type is the one in CPython's stable ABI, and its library stays loaded.
                    $name: unsafe {
                        let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                        std::mem::transmute_copy::<Raw, $type>(&(program.symbol(name.ok()?)? as Raw))
                    },
                )*})
            }
        }
    };
}

interpreter! {
    Py_IsInitialized: extern "C" fn() -> c_int;
    Py_GetVersion: extern "C" fn() -> *const c_char;
    Py_AddPendingCall: unsafe extern "C" fn(extern "C" fn(Raw) -> c_int, Raw) -> c_int;
    Py_DecRef: unsafe extern "C" fn(Raw);
    Py_CompileString: unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> Raw;
    Py_BuildValue: unsafe extern "C" fn(*const c_char, ...) -> Raw;
    PyEval_EvalCode: unsafe extern "C" fn(Raw, Raw, Raw) -> Raw;
    PyEval_GetBuiltins: unsafe extern "C" fn() -> Raw;
    PyImport_GetModuleDict: unsafe extern "C" fn() -> Raw;
    PyMapping_GetItemString: unsafe extern "C" fn(Raw, *const c_char) -> Raw;
    PyObject_GetAttrString: unsafe extern "C" fn(Raw, *const c_char) -> Raw;
    PyObject_CallFunction: unsafe extern "C" fn(Raw, *const c_char, ...) -> Raw;
    PyLong_AsLongLong: unsafe extern "C" fn(Raw) -> i64;
    PyErr_ExceptionMatches: unsafe extern "C" fn(Raw) -> c_int;
    PyErr_Clear: unsafe extern "C" fn();
    PyErr_Occurred: unsafe extern "C" fn() -> Raw;
    PyExc_Exception: &'static AtomicPtr<c_void>;
}

/// Work for the interpreter's main thread, between two of its instructions.
pub trait Job {
    fn run(python: Locked) -> Result<(), Raised>;
}

/// Proof that this thread holds the interpreter's lock.
#[derive(Clone, Copy)]
pub struct Locked<'lock>(&'static Interpreter, PhantomData<&'lock Raw>);

/// A reference that is given back when it is dropped.
pub struct Object<'lock>(NonNull<c_void>, Locked<'lock>);

/// A call failed, and may have left an exception set.
pub struct Raised;

impl Interpreter {
    pub fn running() -> Option<&'static Self> {
        static FOUND: OnceLock<Option<Interpreter>> = OnceLock::new();
        let found =
            FOUND.get_or_init(|| Self::find(&Library::program()?).filter(Self::is_new_enough));
        found.as_ref().filter(|interpreter| (interpreter.Py_IsInitialized)() != 0)
    }

    fn is_new_enough(&self) -> bool {
        // SAFETY: it returns a static C string, such as "3.12.3 (main, ...)".
        let version = unsafe { CStr::from_ptr((self.Py_GetVersion)()) }.to_string_lossy();
        let minor =
            version.strip_prefix("3.").and_then(|rest| rest.split('.').next()?.parse().ok());
        minor >= Some(OLDEST_MINOR_VERSION)
    }

    /// Returns false if the interpreter's queue is full.
    pub fn schedule<J: Job>(&self) -> bool {
        extern "C" fn pending<J: Job>(_: Raw) -> c_int {
            // SAFETY: the interpreter makes a pending call with its lock held.
            unsafe { run_locked::<J>() }
        }
        // SAFETY: it may be called from any thread without the lock, and the probe stays loaded.
        unsafe { (self.Py_AddPendingCall)(pending::<J>, null_mut()) == 0 }
    }
}

/// Returns -1 if it leaves an exception that is the program's, such as `KeyboardInterrupt`.
///
/// # Safety
/// The calling thread must hold the interpreter's lock.
pub unsafe fn run_locked<J: Job>() -> c_int {
    let Some((interpreter, process)) = Interpreter::running().zip(Process::if_attached()) else {
        return 0;
    };
    if let Some(Ok(())) = process.shield(|| J::run(Locked(interpreter, PhantomData))) {
        return 0;
    }
    // SAFETY: the caller holds the lock.
    unsafe {
        if !(interpreter.PyErr_Occurred)().is_null()
            && (interpreter.PyErr_ExceptionMatches)(interpreter.PyExc_Exception.load(Relaxed)) == 0
        {
            return -1;
        }
        (interpreter.PyErr_Clear)();
    }
    0
}

impl<'lock> Locked<'lock> {
    fn own(self, raw: Raw) -> Result<Object<'lock>, Raised> {
        NonNull::new(raw).map(|raw| Object(raw, self)).ok_or(Raised)
    }

    /// Runs `source`, which ends in a NUL, with one global variable that holds bytes.
    pub fn execute(self, source: &str, variable: &CStr, value: &[u8]) -> Result<(), Raised> {
        let (python, source) =
            (self.0, CStr::from_bytes_with_nul(source.as_bytes()).or(Err(Raised))?);
        let value = std::ffi::CString::new(value).or(Err(Raised))?;
        // SAFETY: the lock is held, the strings are C strings, and the format fits the arguments.
        unsafe {
            let code = self.own((python.Py_CompileString)(
                source.as_ptr(),
                c"<kernelscope>".as_ptr(),
                MODULE_SYNTAX,
            ))?;
            let globals = self.own((python.Py_BuildValue)(
                c"{sOsssy}".as_ptr(),
                c"__builtins__".as_ptr(),
                (python.PyEval_GetBuiltins)(),
                c"__name__".as_ptr(),
                c"kernelscope".as_ptr(),
                variable.as_ptr(),
                value.as_ptr(),
            ))?;
            self.own((python.PyEval_EvalCode)(code.raw(), globals.raw(), globals.raw())).map(drop)
        }
    }

    /// A module that the program has imported.
    pub fn module(self, name: &CStr) -> Result<Object<'lock>, Raised> {
        // SAFETY: the lock is held, and the interpreter keeps its dictionary of modules alive.
        self.own(unsafe {
            (self.0.PyMapping_GetItemString)((self.0.PyImport_GetModuleDict)(), name.as_ptr())
        })
    }
}

impl Object<'_> {
    fn raw(&self) -> Raw {
        self.0.as_ptr()
    }

    pub fn attribute(&self, name: &CStr) -> Result<Self, Raised> {
        // SAFETY: the lock is held and the object is alive.
        self.1.own(unsafe { (self.1.0.PyObject_GetAttrString)(self.raw(), name.as_ptr()) })
    }

    pub fn item(&self, key: &CStr) -> Result<Self, Raised> {
        // SAFETY: the lock is held and the object is alive.
        self.1.own(unsafe { (self.1.0.PyMapping_GetItemString)(self.raw(), key.as_ptr()) })
    }

    pub fn call(&self, argument: Option<c_int>) -> Result<Self, Raised> {
        let format = if argument.is_some() { c"(i)" } else { c"()" };
        // SAFETY: the lock is held, the object is alive, and the format takes at most one `int`.
        self.1.own(unsafe {
            (self.1.0.PyObject_CallFunction)(self.raw(), format.as_ptr(), argument.unwrap_or(0))
        })
    }

    pub fn count(&self) -> Result<u64, Raised> {
        // SAFETY: the lock is held and the object is alive. A failure gives -1.
        unsafe { (self.1.0.PyLong_AsLongLong)(self.raw()) }.try_into().or(Err(Raised))
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        // SAFETY: the lock is held, and this reference is ours.
        unsafe { (self.1.0.Py_DecRef)(self.raw()) }
    }
}
