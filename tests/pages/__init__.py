"""The demo page and the report, in headless Chromium and Firefox."""
