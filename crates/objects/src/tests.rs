//! Tests of the formats, from fields to objects.
