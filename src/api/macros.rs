//! Declares calls.

/// Declares each call as `Name { fields } -> Item, Reply;`. Its name also goes in `requests!`.
macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)? }
        -> $item:ty, $reply:ty;)*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
            #[serde(default)]
            pub struct $name {
                $($(#[$field_doc])* pub $field: $type),*
            }

            impl From<$name> for $crate::api::Request {
                fn from(call: $name) -> Self {
                    Self::$name(Box::new(call))
                }
            }

            impl $crate::api::Call for $name {
                type Item = $item;
                type Reply = $reply;
            }
        )*
    };
}

/// Declares `Request`, and `dispatch!`, which runs one expression on whichever call it holds.
macro_rules! requests {
    ($($name:ident,)*) => {
        #[derive(Debug, serde::Serialize, serde::Deserialize)]
        #[serde(tag = "call", rename_all = "snake_case")]
        pub enum Request {
            $($name(Box<$name>)),*
        }

        macro_rules! dispatch {
            ($request:expr, $call:ident => $serve:expr) => {
                match $request {
                    $(crate::api::Request::$name($call) => $serve),*
                }
            };
        }
        pub(crate) use dispatch;
    };
}
