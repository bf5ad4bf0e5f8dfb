"""The workers' program. It defines no names, since the caller's functions and classes go here."""

if __name__ == "__main__":
    __import__("importlib").import_module("platoon._launch.rank").main()
