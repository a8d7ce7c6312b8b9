/// Declares the stored twin of a plain enum, with conversions both ways. The names on the left are
/// the format, and stay when the live enum's variants are renamed.
#[macro_export]
macro_rules! stored_enum {
    ($record:ident for $live:ident { $($stored:ident = $variant:ident),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
        pub enum $record {
            $($stored),*
        }

        impl From<$live> for $record {
            fn from(live: $live) -> Self {
                match live {
                    $($live::$variant => Self::$stored),*
                }
            }
        }

        impl From<$record> for $live {
            fn from(record: $record) -> Self {
                match record {
                    $($record::$stored => Self::$variant),*
                }
            }
        }
    };
}
