from wmscore.engine.clips import with_clips as with_film_strips

__all__ = ["with_film_strips"]
