//! The Python packages. Most of their tests are in Python, in `host/python/tests`.

mod package;
mod pytorch;
