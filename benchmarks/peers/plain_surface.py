"""The plain baseline of `anamode surface`: the usual VTK pipeline, as a user would script it.

    python plain_surface.py LABELS.nii.gz... --label N -o DIR

nibabel reads the volume; discrete marching cubes, a windowed sinc filter and consistent
normals make the mesh. Writes `DIR/<stem>.vtk` in world coordinates.
"""

import argparse
from pathlib import Path

import nibabel
import numpy as np
import vtk
from vtk.util.numpy_support import numpy_to_vtk


def extract(source: Path, label: int, target: Path) -> None:
    """Write the smoothed surface of one label."""
    volume = nibabel.load(source)
    inside = np.pad(volume.get_fdata() == label, 1).astype(np.uint8)
    image = vtk.vtkImageData()
    image.SetDimensions(inside.shape)
    image.SetOrigin(-1, -1, -1)
    image.GetPointData().SetScalars(numpy_to_vtk(inside.ravel(order="F"), deep=True))

    cubes = vtk.vtkDiscreteMarchingCubes()
    cubes.SetInputData(image)
    cubes.SetValue(0, 1)
    smoother = vtk.vtkWindowedSincPolyDataFilter()
    smoother.SetInputConnection(cubes.GetOutputPort())
    smoother.SetNumberOfIterations(20)
    smoother.SetPassBand(0.05)
    smoother.NormalizeCoordinatesOn()
    to_world = vtk.vtkTransform()
    to_world.SetMatrix(volume.affine.ravel().tolist())
    placed = vtk.vtkTransformFilter()
    placed.SetInputConnection(smoother.GetOutputPort())
    placed.SetTransform(to_world)
    normals = vtk.vtkPolyDataNormals()
    normals.SetInputConnection(placed.GetOutputPort())
    normals.SplittingOff()

    writer = vtk.vtkPolyDataWriter()
    writer.SetInputConnection(normals.GetOutputPort())
    writer.SetFileTypeToBinary()
    writer.SetFileName(str(target))
    writer.Write()


def main() -> None:
    """Extract the label from each volume."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("volumes", type=Path, nargs="+")
    parser.add_argument("--label", type=int, default=1)
    parser.add_argument("-o", "--output", type=Path, required=True)
    arguments = parser.parse_args()

    arguments.output.mkdir(parents=True, exist_ok=True)
    for path in arguments.volumes:
        extract(path, arguments.label, arguments.output / f"{path.name.split('.')[0]}.vtk")


if __name__ == "__main__":
    main()
