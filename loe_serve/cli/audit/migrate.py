"""`loe audit migrate`: brings a log of an earlier release up to this release's format."""

from loe_serve.cli.audit.options import Location


def migrate(audit: Location) -> None:
    """Add the tables of this release's format to an older log. No record changes."""
    from loe_serve.audit.locations import open_store

    with open_store(audit, write=True, create=False) as store:
        if store.migrated_from is None:
            print(f"The log already has format {store.format_version}")
        else:
            print(f"Migrated the log from format {store.migrated_from} to {store.format_version}")
