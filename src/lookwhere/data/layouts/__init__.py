"""One reader a layout. Each has `matches(folder)` and `contents(folder, ...)`."""
