"""The contact solver: impulses for contacts, end stops and dry friction."""
