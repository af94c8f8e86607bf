"""What release 0.1.0 promised. These tests use the public interface alone, and pass on it too."""
