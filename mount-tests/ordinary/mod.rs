//! A mount is an ordinary filesystem.

mod attributes;
mod contents;
mod copies;
mod names;
mod sharing;
mod tools;
