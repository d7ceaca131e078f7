"""Pages for people."""

from flask import Blueprint

from datapilot.server.service import Service


def blueprint(service: Service) -> Blueprint:
    pages = Blueprint("pages", __name__)

    @pages.get("/")
    def home() -> str:
        return '<!doctype html><title>Datapilot</title><h1>Datapilot</h1><a href="metrics">Metrics</a>'

    return pages
