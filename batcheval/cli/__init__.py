"""Parse, call one public function, render."""
